#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace libzap::region {

class Client;
class Region;

// Keeps the pointers of a client's regions on the regions' memory, after a move or a restart, while
// the application makes no call. The client owns it. Any thread or callback may use it.
class Follower {
 public:
  explicit Follower(Client& client) : client_(client) {}

  void add(const std::shared_ptr<Region>& region);

  // Has an errand look at every pointer. Throws Failure.
  void wake();

 private:
  void follow_all();

  Client& client_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Region>> regions_;
  bool queued_ = false;
};

}  // namespace libzap::region
