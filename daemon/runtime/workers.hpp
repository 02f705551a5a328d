#pragma once

#include <condition_variable>
#include <thread>
#include <vector>

#include "daemon/runtime/outcome.hpp"
#include "support/async/event.hpp"

namespace libzap::daemon {

// Threads for work that would hold up the main thread. They start with the first work. If the
// system allows no thread, the main one does the work after all.
class Workers : Immovable {
 public:
  ~Workers();

  // Runs `work` on one of the threads, and throws its failure.
  Task<> run(std::function<void()> work);

 private:
  struct Job {
    explicit Job(const std::function<void()>& its_work) : work(its_work) {}

    const std::function<void()>& work;
    Outcome outcome;
    Event done;
    Job* next = nullptr;
  };

  void add_thread_if_needed();
  void serve();

  std::size_t unfinished_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Chain<Job, &Job::next> jobs_;
  bool stopping_ = false;
};

}  // namespace libzap::daemon
