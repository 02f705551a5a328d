#pragma once

#include "daemon/peers/peer.hpp"
#include "daemon/store/region.hpp"

namespace libzap::daemon {

// The regions that one connection's client has open, by the numbers of its handles. Its session
// owns this, on the main thread.
class OpenHandles {
 public:
  // Both pass over a number that is already known, or is not.
  void add(std::uint64_t number, const RegionPtr& region, const Peer& peer);
  void remove(std::uint64_t number);

  // For the end of the connection.
  void clear();

  [[nodiscard]] std::vector<Region*> regions() const;

 private:
  std::map<std::uint64_t, const Region*> by_number_;
  std::map<const Region*, Region::User> by_region_;
};

}  // namespace libzap::daemon
