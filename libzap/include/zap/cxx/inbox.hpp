// What arrives, matched in order with those who ask for it. Include <zap/zap.hpp>.
#pragma once

#include <deque>
#include <zap/cxx/future.hpp>

namespace libzap::inline v1::detail {

template <typename T>
class Inbox {
 public:
  Inbox(zap_group_t group, std::size_t most_weight) : group_(group), room_(most_weight) {}

  Future<T> take() {
    auto state = make_pooled<State<T>>(group_);
    std::unique_lock lock(mutex_);
    if (!values_.empty()) {
      Entry entry = std::move(values_.front());
      values_.pop_front();
      room_ += entry.weight;
      lock.unlock();
      state->settle([&] { return std::move(entry.value); });
    } else if (end_) {
      state->settle([&]() -> T { throw Error(end_->status(), end_->what()); });
    } else {
      takers_.push_back(state);
    }
    return Future<T>(std::move(state));
  }

  // False, with the value dropped, if it is closed or too much is waiting to be taken.
  bool put(T value, std::size_t weight) {
    std::unique_lock lock(mutex_);
    if (!takers_.empty()) {
      const auto taker = std::move(takers_.front());
      takers_.pop_front();
      lock.unlock();
      taker->settle([&] { return std::move(value); });
      return true;
    }
    if (end_ || weight > room_) {
      return false;
    }
    values_.push_back({std::move(value), weight});
    room_ -= weight;
    return true;
  }

  // What has arrived can still be taken. After that, takers get the error.
  void close(zap_err_t status, const std::string& cause) {
    std::unique_lock lock(mutex_);
    if (!end_) {
      end_.emplace(status, cause);
    }
    const auto takers = std::exchange(takers_, {});
    lock.unlock();
    for (const auto& taker : takers) {
      taker->settle([&]() -> T { throw Error(status, cause); });
    }
    if (!takers.empty()) {
      zap_group_wake(group_);  // this need not be a callback
    }
  }

 private:
  struct Entry {
    T value;
    std::size_t weight;
  };

  zap_group_t group_;
  std::mutex mutex_;
  std::size_t room_;
  std::deque<Entry> values_;
  std::deque<std::shared_ptr<State<T>>> takers_;
  std::optional<Error> end_;
};

}  // namespace libzap::inline v1::detail
