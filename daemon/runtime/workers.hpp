#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "cli/main_loop.hpp"
#include "daemon/runtime/outcome.hpp"

namespace libzap::daemon {

// Threads for what would hold up the main one. They start with the first work; if the system allows
// none, the main one does it after all.
class Workers : Immovable {
 public:
  explicit Workers(cli::MainLoop& loop) : loop_(loop) {}
  ~Workers();  // waits for what has begun

  // `done` runs later, on the main thread.
  void run(std::function<void()> work, Done done);

  [[nodiscard]] bool idle() const { return unfinished_ == 0; }

 private:
  struct Task {
    std::function<void()> work;
    Done done;
  };

  void serve();
  void report(Done done, Outcome outcome);

  cli::MainLoop& loop_;
  std::size_t unfinished_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
};

}  // namespace libzap::daemon
