#include "cli/serve.hpp"

#include <cstdlib>
#include <vector>

#include "cli/main_loop.hpp"
#include "cli/program.hpp"

namespace libzap::cli {
namespace {

constexpr std::chrono::seconds kRetryPeriod{2};

// The same server line should work on a laptop, where even the plugin may be missing.
bool can_wait(const Address& address, const Failure& failure) {
  return std::string_view(zap_addr_transport(address.handle.get())) == "rdma" &&
         zap_addr_is_wildcard(address.handle.get()) != 0 &&
         (failure.status() == ZAP_ERR_NOT_SUPPORTED || zap_get("rdma", nullptr) == nullptr);
}

Fatal cannot_listen(const Failure& failure) {
  return {failure.status() == ZAP_ERR_PARAMETER ? Exit::kUsage : Exit::kFailed, "{}",
          failure.what()};
}

struct Down {
  const Address* address;
  std::string cause;
};

// Warns only when the cause is new.
bool try_again(Server& server, Down& down) {
  try {
    server.listen(*down.address);
    return true;
  } catch (const Failure& failure) {
    if (std::exchange(down.cause, failure.what()) != failure.what()) {
      say("Warning", down.cause);
    }
    return false;
  }
}

}  // namespace

void serve(std::span<const Address> addresses, bool strict, Server::Admit admit,
           const zap_rpc_options* rpc) {
  // The library then says why a client's connection failed, and when a listener loses its device.
  setenv("ZAP_LOG", "warn", 0);  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  MainLoop loop;
  Server server(std::move(admit), rpc);
  std::vector<Down> down;
  for (const Address& address : addresses) {
    try {
      server.listen(address);
    } catch (const Failure& failure) {
      down.push_back({&address, failure.what()});
      if (strict || !can_wait(address, failure) || down.size() == addresses.size()) {
        throw cannot_listen(failure);
      }
    }
  }
  for (const Down& each : down) {
    say("Warning", fmt::format("{}. That listener is down until a device appears", each.cause));
  }
  if (!down.empty()) {
    loop.every(kRetryPeriod, [&] {
      std::vector<Down> still_down;
      for (Down& each : down) {
        if (!try_again(server, each)) {
          still_down.push_back(std::move(each));
        }
      }
      down = std::move(still_down);
    });
  }
  loop.run();
}

}  // namespace libzap::cli
