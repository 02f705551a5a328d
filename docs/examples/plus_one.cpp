// A typed service and its client, on any transport:
//
//   c++ -std=c++20 plus_one.cpp $(pkg-config --cflags --libs zap) -o plus_one
//   ./plus_one shm:localhost:0 [passive]
#include <iostream>
#include <zap/zap.hpp>

constexpr libzap::Method<std::int64_t, std::int64_t> kPlusOne{1};

int main(int argc, char** argv) try {
  // A passive group has no threads: each get() below runs the server too.
  const bool passive = argc > 2 && std::string(argv[2]) == "passive";
  const libzap::Group group = passive ? libzap::Group::passive() : libzap::Group();

  libzap::Service service;
  service.on(kPlusOne, [](std::int64_t number) { return number + 1; });
  const libzap::RpcServer server(argc > 1 ? argv[1] : "sock:localhost:0", std::move(service),
                                 {group});

  const libzap::RpcClient client(server.address(), {group});
  std::cout << "41 + 1 = " << client.call(kPlusOne, 41).get() << '\n';

  // Many at once, taken as they finish.
  libzap::Stream<std::int64_t> calls(group);
  for (std::int64_t number = 0; number < 100; ++number) {
    calls.add(client.call(kPlusOne, number));
  }
  std::int64_t sum = 0;
  while (auto done = calls.next()) {
    sum += done->future.get();
  }
  std::cout << "1 + ... + 100 = " << sum << '\n';
} catch (const std::exception& error) {
  std::cerr << "plus_one: " << error.what() << '\n';
  return 1;
}
