#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace libzap::region {

// Work that blocks, for callers that may not. Its thread exists only while there is some.
class Errands {
 public:
  // Throws Failure if there can be no thread. The errand must not throw.
  void add(std::function<void()> errand);

  [[nodiscard]] bool is_current() const;

  // Until none is left. Within an errand it does not wait.
  void await() const;

 private:
  struct Shared {
    void run();

    std::mutex mutex;
    std::condition_variable stopped;
    std::deque<std::function<void()>> queue;
    bool running = false;
  };

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();  // an errand may destroy this
};

}  // namespace libzap::region
