#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "support/async/task.hpp"

namespace libzap::region {

class Client;
class Pointer;

// Does what cannot wait for the application's next call. It keeps a client's pointers on their
// regions' memory after a move or a restart, and reconnects a client that has holds, drafts or
// regions that expire, before the daemon gives those up. The client owns it. Any thread or callback
// may use it.
class Follower {
 public:
  explicit Follower(Client& client) : client_(client) {}

  void add(const std::shared_ptr<Pointer>& pointer);

  // Has a background task look at the connection and at every pointer. Throws Failure.
  void wake();

 private:
  using Pointers = std::vector<std::weak_ptr<Pointer>>;

  Task<> run(std::shared_ptr<Client> client);
  Task<> keep_session();
  Task<> follow_all();
  bool has_work();

  Client& client_;
  std::mutex mutex_;
  Pointers pointers_;
  bool running_ = false;
  bool woken_ = false;  // since the task last looked at the pointers
};

}  // namespace libzap::region
