#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "support/fd.hpp"
#include "support/immovable.hpp"

struct event;
struct event_base;

namespace libzap::cli {

// A server's main thread. It catches SIGINT and SIGTERM from its construction.
class MainLoop : Immovable {
 public:
  using Action = std::function<void()>;

  // Runs an action once for each start().
  class Timer : Immovable {
   public:
    Timer(MainLoop& loop, Action action) : Timer(loop, -1, 0, std::move(action)) {}
    Timer(MainLoop& loop, int source, short kind, Action action);  // as for event_new()

    void start(std::chrono::microseconds delay);
    void start_at(std::chrono::steady_clock::time_point time);
    void stop();
    [[nodiscard]] bool is_running() const;

   private:
    friend MainLoop;

    MainLoop& loop_;
    Action action_;
    std::unique_ptr<event, void (*)(event*)> handle_;
  };

  MainLoop();

  void on_signal(int signal, Action action);

  // From any thread. Actions run in the order in which they were posted.
  void post(Action action);

  // Until SIGINT or SIGTERM, and until `done`. Both throw what an action throws.
  void run();
  void run_until(const std::function<bool()>& done);

  // Runs what is due, such as the actions of the signals that have come, and does not wait.
  void run_pending() const;

  // Whether one of those signals has come, since the start or the last resume().
  [[nodiscard]] bool is_stopping() const { return stopping_; }
  void resume() { stopping_ = false; }

  [[nodiscard]] event_base* base() const { return base_.get(); }

 private:
  void watch(int source, short kind, Action action);
  void run_posted();
  void perform(const Action& action) noexcept;

  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  Fd doorbell_;
  std::list<Timer> watches_;
  std::exception_ptr failure_;
  bool stopping_ = false;

  std::mutex mutex_;
  std::vector<Action> posted_;
};

}  // namespace libzap::cli
