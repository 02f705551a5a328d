#include "transports/teardown.hpp"

#include <pthread.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/signals.hpp"

namespace libzap {
namespace {

constexpr std::chrono::milliseconds kLongestWait{250};

std::atomic<int> overdue;

struct Job {
  void run() {
    pthread_setname_np(pthread_self(), "zap_teardown");
    work();
    overdue -= accounted.exchange(true) ? 1 : 0;
    finished.set_value();
    work = nullptr;
  }

  std::function<void()> work;
  std::promise<void> finished;
  // The first thread to set this decides whether the job was in time or is overdue.
  std::atomic<bool> accounted = false;
};

}  // namespace

void tear_down(std::function<void()> work) noexcept {
  std::shared_ptr<Job> job;
  std::future<void> finished;
  try {
    job = std::make_shared<Job>();
    finished = job->finished.get_future();
    job->work.swap(work);
    const BlockedSignals blocked;
    std::thread(&Job::run, job).detach();
  } catch (const std::exception&) {
    if (work) {
      work();
    } else {
      job->work();
    }
    return;
  }
  if (overdue <= 0 && finished.wait_for(kLongestWait) == std::future_status::timeout) {
    overdue += job->accounted.exchange(true) ? 0 : 1;
  }
}

}  // namespace libzap
