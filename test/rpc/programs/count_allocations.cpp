// Prints how often the whole process allocates during 20,000 calls, once it has warmed up; or with
// a second argument, during 2,560 reads and writes.
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <zap/zap.hpp>

namespace {

std::atomic<long> allocations;

using Payload = std::array<char, 64>;
constexpr libzap::Method<Payload, Payload> kEcho{1};

// Each reply makes the next call, as in zapctl bench.
struct Chain {
  static void on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* /*result*/, void* self) {
    static_cast<Chain*>(self)->go_on();
  }

  void go_on() {
    constexpr long kWarmUp = 2000;
    for (bool pending = false; !pending;) {
      before = ++calls == kWarmUp ? allocations.load() : before;
      zap_rpc_call_t call = nullptr;
      const Payload payload{};
      if (calls == kWarmUp + 20'000 ||
          zap_rpc_call(&call, rpc, kEcho.number, &payload, sizeof payload, 10'000) != ZAP_ERR_OK) {
        counted = calls > kWarmUp ? allocations - before : -1;
        done = true;
        return;
      }
      pending = zap_rpc_then(call, on_end, this);
      zap_rpc_call_free(call);
    }
  }

  zap_rpc_t rpc;
  long calls = 0;
  long before = 0;
  long counted = 0;
  std::atomic<bool> done = false;
};

long count(const char* address, const libzap::Group& group) {
  libzap::Service service;
  service.on(kEcho, [](const Payload& payload) { return payload; });
  const libzap::RpcServer server(address, std::move(service), {group});
  const libzap::RpcClient client(server.address(), {group});
  if (zap_group_is_passive(group.get())) {
    long before = 0;
    for (int calls = -2000; calls < 20'000; ++calls) {
      before = calls == 0 ? allocations.load() : before;
      client.call(kEcho, {}).get();
    }
    return allocations - before;
  }
  Chain chain{client.get()};
  chain.go_on();
  while (!chain.done) {
    usleep(1000);
  }
  return chain.counted;
}

long count_transfers(const char* address) {
  using libzap::Map;
  const auto group = libzap::Group::passive();
  libzap::Listener listener(address, group);
  const Map here = Map::allocate(20'000);
  const Map there = Map::allocate(20'000, libzap::Access::kReadWrite);
  auto client = libzap::Endpoint::connect(listener.address(), group).get();
  const auto server = listener.accept().get();
  server.share(there);
  const libzap::Message share = client.receive().get();
  std::vector<libzap::Future<void>> window;
  long before = 0;
  for (int round = -20; round < 40; ++round, window.clear()) {
    before = round == 0 ? allocations.load() : before;
    for (int pair = 0; pair < 32 && share.map; ++pair) {
      const auto part = here.bytes().first(pair == 0 ? here.bytes().size() : 64);
      window.push_back(client.write(*share.map, 0, here, part));
      window.push_back(client.read(*share.map, 0, here, part));
    }
    for (auto& each : window) {
      each.get();
    }
  }
  return share.map ? allocations - before : -1;
}

}  // namespace

// The library allocates in no other way.
void* operator new(std::size_t size) {
  ++allocations;
  return std::malloc(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void* operator new[](std::size_t size) { return operator new(size); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

int main(int argc, char** argv) try {
  if (argc > 2) {
    std::cout << count_transfers(argv[1]) << '\n';
    return 0;
  }
  const long active = count(argv[1], libzap::Group());
  const long passive = count(argv[1], libzap::Group::passive());
  std::cout << "active " << active << "\npassive " << passive << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
