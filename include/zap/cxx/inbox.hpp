// A queue that hands arriving values to waiting futures, in order. Include <zap/zap.hpp>.
#pragma once

#include <deque>
#include <zap/cxx/future.hpp>

namespace libzap::inline v1::detail {

// If a future is destroyed before its value is taken, that value goes to the next future.
template <typename T>
class Inbox : public std::enable_shared_from_this<Inbox<T>> {
 public:
  Inbox(zap_group_t group, std::size_t most_weight) : group_(group), room_(most_weight) {}

  Future<T> take() {
    auto taker = make_pooled<Taker>(group_, this->weak_from_this());
    std::unique_lock lock(mutex_);
    if (!values_.empty()) {
      Entry entry = std::move(values_.front());
      values_.pop_front();
      room_ += entry.weight;
      lock.unlock();
      taker->settle([&] { return std::move(entry.value); });
    } else if (end_) {
      taker->settle([&]() -> T { throw Error(end_->status(), end_->what()); });
    } else {
      while (!takers_.empty() && takers_.back().expired()) {
        takers_.pop_back();
      }
      takers_.push_back(taker);
    }
    return Future<T>(std::move(taker));
  }

  // Returns false, and drops the value, if the inbox is closed or full.
  bool put(T value, std::size_t weight) {
    std::unique_lock lock(mutex_);
    if (hand_over(value, lock)) {
      return true;
    }
    if (end_ || weight > room_) {
      return false;
    }
    values_.push_back({std::move(value), weight});
    room_ -= weight;
    return true;
  }

  // Closes the inbox. Queued values can still be taken. After them, futures get the error.
  void close(zap_err_t status, const std::string& cause) {
    std::unique_lock lock(mutex_);
    if (!end_) {
      end_.emplace(status, cause);
    }
    const auto takers = std::exchange(takers_, {});
    lock.unlock();
    for (const auto& each : takers) {
      if (const auto taker = each.lock()) {
        taker->settle([&]() -> T { throw Error(status, cause); });
        zap_group_wake(group_);  // close() may run outside a callback
      }
    }
  }

 private:
  struct Entry {
    T value;
    std::size_t weight;
  };

  struct Taker final : State<T> {
    Taker(zap_group_t group, std::weak_ptr<Inbox> from) : State<T>(group), inbox(std::move(from)) {}
    ~Taker() override {
      if (const auto from = inbox.lock(); from && this->value_) {
        from->put_back(*this->value_);
      }
    }

    std::weak_ptr<Inbox> inbox;
  };

  // Gives the value to the oldest waiting future, if any. On success, it also releases the lock.
  bool hand_over(T& value, std::unique_lock<std::mutex>& lock) {
    while (!takers_.empty()) {
      const auto taker = takers_.front().lock();
      takers_.pop_front();
      if (taker) {
        lock.unlock();
        taker->settle([&] { return std::move(value); });
        return true;
      }
    }
    return false;
  }

  void put_back(T& value) {
    std::unique_lock lock(mutex_);
    if (hand_over(value, lock)) {
      zap_group_wake(group_);
    } else {
      values_.push_front({std::move(value), 0});
    }
  }

  zap_group_t group_;
  std::mutex mutex_;
  std::size_t room_;
  std::deque<Entry> values_;
  std::deque<std::weak_ptr<Taker>> takers_;
  std::optional<Error> end_;
};

}  // namespace libzap::inline v1::detail
