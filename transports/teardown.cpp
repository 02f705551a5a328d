#include "transports/teardown.hpp"

#include <pthread.h>

#include <atomic>
#include <future>
#include <thread>

#include "support/signals.hpp"

namespace libzap {
namespace {

constexpr std::chrono::milliseconds kPatience{250};

std::atomic<int> overdue;

struct Job {
  void run() {
    pthread_setname_np(pthread_self(), "zap_teardown");
    urgent();
    overdue -= judged.exchange(true) ? 1 : 0;
    finished.set_value();
    urgent = nullptr;
  }

  std::function<void()> urgent;
  std::promise<void> finished;
  std::atomic<bool> judged = false;  // as in time or as overdue, by whichever thread comes first
};

}  // namespace

void tear_down(std::function<void()> urgent) noexcept {
  std::shared_ptr<Job> job;
  std::future<void> finished;
  try {
    job = std::make_shared<Job>();
    finished = job->finished.get_future();
    job->urgent.swap(urgent);
    const BlockedSignals blocked;
    std::thread(&Job::run, job).detach();
  } catch (const std::exception&) {
    if (urgent) {
      urgent();
    } else {
      job->urgent();
    }
    return;
  }
  if (overdue <= 0 && finished.wait_for(kPatience) == std::future_status::timeout) {
    overdue += job->judged.exchange(true) ? 0 : 1;
  }
}

}  // namespace libzap
