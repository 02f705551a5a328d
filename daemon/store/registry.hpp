#pragma once

#include "daemon/store/region.hpp"

namespace libzap::daemon {

// A cluster's say in the catalog of one of its members. Such a catalog also has replicas and stale
// copies, which its clients must not be *served*.
class Registry {
 public:
  // These two come before a region is listed, and before it is removed. They may refuse.
  virtual Task<> enter(RegionPtr region) = 0;
  virtual Task<> strike(RegionPtr region) = 0;
  virtual void forget(const Region& region) = 0;

  // Which of its shards clients may use here now, if any. That is 0 for a region that has none.
  [[nodiscard]] virtual std::optional<std::uint64_t> served_shard(const Region& region) const = 0;

  // The failure that sends a client to the member which has that name.
  [[nodiscard]] virtual Failure redirection(const std::string& name) const = 0;

  virtual void describe(const Region& region, region::Description& description) const = 0;

  // Whether the rights of any region of the cluster pass the test.
  [[nodiscard]] virtual bool has_rights(
      const std::function<bool(const region::Rights&)>& test) const = 0;

 protected:
  ~Registry() = default;
};

}  // namespace libzap::daemon
