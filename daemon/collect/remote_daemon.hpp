#pragma once

#include <zap/region.h>

#include <zap/cxx/basics.hpp>

#include "daemon/config/config.hpp"
#include "daemon/runtime/workers.hpp"
#include "support/owned.hpp"

namespace libzap::daemon {

// Another daemon, which this one reads through the library's asynchronous client, as any program
// could. The client has an I/O thread of its own, so no source delays another. An Uplink owns
// this object, and uses it from the main thread.
class RemoteDaemon : Immovable {
 public:
  using RegionHandle = Owned<zap_region, zap_region_close>;

  struct Info {
    std::string name;
    std::uint64_t flags = 0;
    std::uint64_t series = 0;
    std::vector<region::Hop> route;     // the region itself, its source, and so on
    std::uint64_t clock_offset_ms = 0;  // as in Checkpoint
    std::string stale_cause{};
    bool is_in_cluster = false;
  };

  RemoteDaemon(Workers& workers, const Collection& entry);

  [[nodiscard]] bool has_client() const { return client_ != nullptr; }
  Task<> connect(const Collection& entry);

  // Names the run of the daemon that last answered. It is 0 without a client.
  [[nodiscard]] std::uint64_t epoch() const {
    return client_ ? zap_client_daemon(client_.get()) : 0;
  }

  // Makes the calls that are under way fail, and all later ones until the next connect().
  Task<> disconnect();

  Task<std::vector<Info>> list();
  Task<Info> stat(const std::string& name);
  Task<RegionHandle> open(const std::string& name);
  static Task<region::Version> peek(const RegionHandle& region);
  static Task<region::Version> refresh(const RegionHandle& region, zap_copy_t copy);

 private:
  Workers& workers_;
  Group group_;
  Owned<zap_client, zap_client_free> client_;
};

}  // namespace libzap::daemon
