// Coroutines. docs/contributing.md has the rules for writing one.
#pragma once

#include <exception>
#include <optional>
#include <utility>

#include "support/async/executor.hpp"

namespace libzap {

// NOLINTBEGIN(readability-convert-member-functions-to-static): the compiler calls these on objects

template <typename T>
struct TaskResult {
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access)

  std::optional<T> value;
};

template <>
struct TaskResult<void> {
  void return_void() {}
  void take() {}
};

// A coroutine that starts when it is awaited, and then returns a T or throws. It runs on the
// executor of the coroutine that awaits it. Once it has started, it must be left to finish.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct ResumeCaller : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle finished) noexcept {
      return finished.promise().caller;
    }
  };

  struct promise_type : TaskResult<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() noexcept { failure = std::current_exception(); }

    Executor* executor = nullptr;
    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr failure;
  };

  Task(Task&& other) noexcept : coroutine_(std::exchange(other.coroutine_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (coroutine_) {
      coroutine_.destroy();
    }
  }

  // Runs the task up to its first suspension, on the executor's own thread.
  void start(Executor& executor) {
    coroutine_.promise().executor = &executor;
    coroutine_.resume();
  }
  [[nodiscard]] bool is_done() const { return coroutine_.done(); }
  T take_result() {
    if (coroutine_.promise().failure) {
      std::rethrow_exception(std::exchange(coroutine_.promise().failure, nullptr));
    }
    return coroutine_.promise().take();
  }

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  // A task that never suspends returns as a function does, so a loop of them needs no more stack.
  template <typename Promise>
  bool await_suspend(std::coroutine_handle<Promise> caller) noexcept {
    start(*caller.promise().executor);
    coroutine_.promise().caller = caller;
    return !is_done();
  }
  T await_resume() { return take_result(); }

 private:
  explicit Task(Handle coroutine) : coroutine_(coroutine) {}

  Handle coroutine_;
};

// A coroutine that nobody awaits, and that frees itself at its end. It must not throw.
class [[nodiscard]] Detached : Immovable {
 public:
  struct promise_type : Continuation {
    Detached get_return_object() { return Detached(*this); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() noexcept { std::terminate(); }
  };

  Detached(Detached&& other) noexcept : promise_(std::exchange(other.promise_, nullptr)) {}
  ~Detached() {
    if (promise_ != nullptr) {
      promise_->coroutine.destroy();
    }
  }

  // start() runs the coroutine at once, on the executor's own thread. post() queues it.
  void start(Executor& executor) noexcept { hand_to(executor).coroutine.resume(); }
  void post(Executor& executor) noexcept { hand_to(executor).resume_later(); }

 private:
  explicit Detached(promise_type& promise) : promise_(&promise) {
    promise.coroutine = std::coroutine_handle<promise_type>::from_promise(promise);
  }

  Continuation& hand_to(Executor& executor) {
    promise_->executor = &executor;
    return *std::exchange(promise_, nullptr);
  }

  promise_type* promise_;
};

// Awaiting this gives the coroutine's executor.
struct OwnExecutor : std::suspend_always {
  template <typename Promise>
  bool await_suspend(std::coroutine_handle<Promise> asker) noexcept {
    executor = asker.promise().executor;
    return false;
  }
  [[nodiscard]] Executor& await_resume() const noexcept { return *executor; }

  Executor* executor = nullptr;
};

// Awaiting this gives the executor's other work a turn.
struct Yield : std::suspend_always {
  template <typename Promise>
  void await_suspend(std::coroutine_handle<Promise> suspended) noexcept {
    continuation.suspend(suspended);
    continuation.resume_later();
  }

  Continuation continuation;
};

// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace libzap
