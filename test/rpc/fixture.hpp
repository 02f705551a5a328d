#pragma once

#include <gmock/gmock.h>

#include <deque>
#include <zap/zap.hpp>

#include "test/harness/certificates.hpp"
#include "test/harness/memory.hpp"

namespace libzap::test {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr Method<int, int> kPlusOne{1};
constexpr Method<std::string, std::string> kEcho{2};
constexpr Method<int, int> kHeld{3};    // answered by the test
constexpr Method<int, int> kThrows{4};  // a CallError with that code, or for 0 something else
constexpr Method<std::size_t, std::string> kNoise{5};
constexpr Method<int, std::string> kHeldText{6};

// How a call that must not succeed ends.
template <typename T>
CallError failure_of(Future<T> future) {
  try {
    future.get();
  } catch (const CallError& error) {
    return error;
  }
  throw std::runtime_error("the call succeeded");
}

// A server of those methods, with threads of its own.
class TestServer {
 public:
  explicit TestServer(const std::string& address, std::size_t window = 0)
      : server_(address, service(), {group_, window}) {}

  [[nodiscard]] std::string address() const { return server_.address(); }

  std::size_t held() {
    const std::lock_guard lock(mutex_);
    return held_.size();
  }

  // The oldest call of kHeld, once there is one.
  std::pair<int, Reply<int>> next_held() {
    wait_for([&] { return held() > 0; }, "a call");
    const std::lock_guard lock(mutex_);
    auto first = std::move(held_.front());
    held_.pop_front();
    return first;
  }

  // The same for kHeldText, once there are that many.
  Reply<std::string> next_held_text(std::size_t count) {
    wait_for(
        [&] {
          const std::lock_guard lock(mutex_);
          return held_texts_.size() >= count;
        },
        "calls");
    const std::lock_guard lock(mutex_);
    auto first = std::move(held_texts_.front());
    held_texts_.pop_front();
    return first;
  }

 private:
  Service service() {
    Service service;
    service.on(kPlusOne, [](int number) { return number + 1; });
    service.on(kEcho, [](std::string text) { return text; });
    service.on(kNoise, [](std::size_t size) { return noise(size); });
    service.on(kThrows, [](int code) -> int {
      code == 0 ? throw std::logic_error("out of cheese") : throw CallError(code, "as asked");
    });
    service.on(kHeld, [this](int number, Reply<int>&& reply) {
      const std::lock_guard lock(mutex_);
      held_.emplace_back(number, std::move(reply));
    });
    service.on(kHeldText, [this](int, Reply<std::string>&& reply) {
      const std::lock_guard lock(mutex_);
      held_texts_.push_back(std::move(reply));
    });
    return service;
  }

  Group group_;
  std::mutex mutex_;
  std::deque<std::pair<int, Reply<int>>> held_;
  std::deque<Reply<std::string>> held_texts_;
  RpcServer server_;
};

}  // namespace libzap::test
