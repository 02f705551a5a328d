// Futures, which drive a passive group while they wait. Include <zap/zap.hpp>.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <type_traits>
#include <variant>
#include <zap/cxx/basics.hpp>

namespace libzap::inline v1 {

template <typename T>
class Future;

namespace detail {

// Allocates a T from a pool, so that a steady stream of futures needs no heap allocation.
template <typename T, typename... Args>
std::shared_ptr<T> make_pooled(Args&&... args) {
  static auto* const pool = new std::pmr::synchronized_pool_resource();  // callbacks outlive exit()
  return std::allocate_shared<T>(std::pmr::polymorphic_allocator<T>(pool),
                                 std::forward<Args>(args)...);
}

// A flag that threads can wait for. If its group is passive, a waiting thread drives the group.
class Latch {
 public:
  explicit Latch(zap_group_t group) : group_(group) {}

  [[nodiscard]] zap_group_t group() const { return group_; }
  [[nodiscard]] bool is_set() const { return set_; }

  bool wait(int timeout_ms) {
    if (is_set()) {
      return true;
    }
    if (zap_group_is_current(group_)) {
      return timeout_ms == 0 ? false
                             : throw Error(ZAP_ERR_BUSY,
                                           "a callback cannot wait for its own group; use then()");
    }
    if (zap_group_is_passive(group_)) {
      const auto done = [](void* self) { return static_cast<Latch*>(self)->is_set(); };
      const zap_err_t status = zap_group_wait(group_, done, this, timeout_ms);
      check(status == ZAP_ERR_TIMEOUT ? ZAP_ERR_OK : status);
    } else if (std::unique_lock lock(mutex_); timeout_ms < 0) {
      changed_.wait(lock, [&] { return is_set(); });
    } else {
      changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), [&] { return is_set(); });
    }
    return is_set();
  }

 protected:
  std::mutex mutex_;
  std::atomic<bool> set_ = false;
  std::condition_variable changed_;

 private:
  zap_group_t group_;
};

struct Continuation {
  virtual ~Continuation() = default;
  virtual void run() noexcept = 0;
};

template <typename T>
class State : public Latch {
 public:
  using Value = std::conditional_t<std::is_void_v<T>, std::monostate, T>;
  using Latch::Latch;
  virtual ~State() = default;

  virtual bool cancel() { return false; }

  // Stores the value that `produce` returns, or the exception that it throws. Call this only once.
  template <typename Produce>
  void settle(Produce&& produce) noexcept {
    try {
      if constexpr (std::is_void_v<T>) {
        std::forward<Produce>(produce)();
        value_.emplace();
      } else {
        value_.emplace(std::forward<Produce>(produce)());
      }
    } catch (...) {
      error_ = std::current_exception();
    }
    std::unique_lock lock(mutex_);
    set_ = true;
    const auto next = std::move(next_);
    changed_.notify_all();
    lock.unlock();
    if (next) {
      next->run();
    }
  }

  // Runs `next` once the result is stored. If it already is, `next` runs at once on this thread.
  void follow_with(std::shared_ptr<Continuation> next) {
    if (const std::lock_guard lock(mutex_); !is_set()) {
      next_ = std::move(next);
      return;
    }
    next->run();
  }

  T take() {
    if (!value_) {
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
    if constexpr (!std::is_void_v<T>) {
      T value = std::move(*value_);
      value_.reset();
      return value;
    }
  }

 protected:
  std::optional<Value> value_;  // holds the value until take()

 private:
  std::exception_ptr error_;
  std::shared_ptr<Continuation> next_;
};

// The state of the future that then() returns.
template <typename T, typename Function>
class Sequel final : public State<std::invoke_result_t<Function, Future<T>>>, public Continuation {
 public:
  Sequel(std::shared_ptr<State<T>> source, Function function)
      : Sequel::State(source->group()),
        origin_(source),
        source_(std::move(source)),
        function_(std::move(function)) {}

  bool cancel() override {
    const auto source = origin_.lock();
    return source && source->cancel();
  }

  void run() noexcept override {
    this->settle([&] {
      Function function = std::move(function_);  // destroy its captures before a waiter wakes
      return std::move(function)(Future<T>(std::move(source_)));
    });
  }

 private:
  const std::weak_ptr<State<T>> origin_;
  std::shared_ptr<State<T>> source_;  // released in run(), so that a long chain does not pile up
  Function function_;
};

// A state that keeps itself alive until the library's callback stores its result.
template <typename T>
struct Pending : State<T> {
  using State<T>::State;
  std::shared_ptr<Pending> self;
};

}  // namespace detail

// The result of an asynchronous operation. Destroying a future neither waits nor cancels.
template <typename T>
class Future {
 public:
  Future() = default;
  explicit Future(std::shared_ptr<detail::State<T>> state) : state_(std::move(state)) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future&&) noexcept = default;

  // Returns false once get() or then() has consumed the future.
  [[nodiscard]] bool valid() const noexcept { return state_ != nullptr; }

  // Waits, and returns the value or throws the error.
  T get() {
    state().wait(-1);
    return std::exchange(state_, nullptr)->take();
  }

  // Waits for at most `time`, and returns whether the result is ready.
  template <typename Rep, typename Period>
  bool wait_for(std::chrono::duration<Rep, Period> time) {
    return state().wait(detail::to_ms(time));
  }

  // Calls `function(Future<T>)` once this future is ready: at once, or later as a callback.
  template <typename Function>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): it is moved into the sequel
  auto then(Function function) -> Future<std::invoke_result_t<Function, Future>> {
    detail::State<T>& source = state();
    const auto kept = state_;
    auto sequel =
        detail::make_pooled<detail::Sequel<T, Function>>(std::move(state_), std::move(function));
    source.follow_with(sequel);
    return Future<std::invoke_result_t<Function, Future>>(std::move(sequel));
  }

  // Cancels an RPC, and returns whether it did. No other operation can be cancelled.
  bool cancel() { return state().cancel(); }

  [[nodiscard]] zap_group_t group() const { return state().group(); }

 private:
  [[nodiscard]] detail::State<T>& state() const {
    return state_ ? *state_ : throw Error(ZAP_ERR_PARAMETER, "the future has been used up");
  }

  std::shared_ptr<detail::State<T>> state_;
};

}  // namespace libzap::inline v1
