#pragma once

#include <zap/region.h>

#include <zap/cxx/basics.hpp>

#include "daemon/config/config.hpp"
#include "daemon/runtime/workers.hpp"
#include "support/owned.hpp"

namespace libzap::daemon {

// Another daemon, which this one reads through the library's asynchronous client, as any program
// could. The client has an I/O thread of its own, so no source delays another. An Upstream owns
// this object, and uses it from the main thread, with one call under way at a time.
class RemoteDaemon : Immovable {
 public:
  using RegionHandle = Owned<zap_region, zap_region_close>;

  struct Info {
    std::string name;
    std::uint64_t flags = 0;
    std::uint64_t series = 0;
    std::vector<region::Hop> route;  // the region itself, its source, and so on
  };

  struct Value {
    region::Version version;
    std::unique_ptr<unsigned char[]> bytes;
  };

  explicit RemoteDaemon(Workers& workers);

  [[nodiscard]] bool has_client() const { return client_ != nullptr; }
  Task<> connect(const Collection& entry);

  // Makes the call that is under way fail, and all later ones until the next connect().
  Task<> disconnect();

  Task<std::vector<Info>> list();
  Task<Info> stat(const std::string& name);
  Task<RegionHandle> open(const std::string& name);
  static Task<region::Version> peek(const RegionHandle& region);

  // `length` is that of the version that was last seen. A value of over `longest` bytes is refused.
  static Task<Value> load(const RegionHandle& region, std::uint64_t length, std::uint64_t longest);

 private:
  Workers& workers_;
  Group group_;
  Owned<zap_client, zap_client_free> client_;
};

}  // namespace libzap::daemon
