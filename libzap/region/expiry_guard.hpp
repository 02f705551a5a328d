#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "protocol/protocol.hpp"
#include "support/async/task.hpp"

namespace libzap::region {

class Client;

// Keeps the open regions of a cluster from expiring. A member that has taken a region over knows
// nothing of an idle handle, so the client touches each such region from time to time. The client
// owns it, and any thread may use it.
class ExpiryGuard : Immovable {
 public:
  struct Guarded;

  explicit ExpiryGuard(Client& client) : client_(client) {}

  // The region is guarded for as long as the result exists. Throws Failure.
  std::shared_ptr<Guarded> add(const Target& target, std::chrono::milliseconds lifetime);

 private:
  Task<> run(std::shared_ptr<Client> client, std::chrono::milliseconds period);
  static Task<> touch(std::shared_ptr<Client> client, std::shared_ptr<Guarded> region);

  Client& client_;
  std::mutex mutex_;
  std::map<std::chrono::milliseconds, std::vector<std::weak_ptr<Guarded>>>
      by_period_;  // a task each
};

}  // namespace libzap::region
