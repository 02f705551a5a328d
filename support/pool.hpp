#pragma once

#include <memory>
#include <utility>

#include "support/immovable.hpp"

namespace libzap {

// Keeps spare objects, linked through their `next`, so that a steady stream of calls allocates
// nothing. The pool owns the spares. It has no lock, so its owner lets one thread use it at a time.
template <typename T>
class Pool : Immovable {
 public:
  explicit Pool(std::size_t most) : room_(most) {}
  ~Pool() {
    while (head_ != nullptr) {
      delete std::exchange(head_, head_->next);
    }
  }

  std::unique_ptr<T> take() {
    if (head_ == nullptr) {
      return std::make_unique<T>();
    }
    ++room_;
    return std::unique_ptr<T>(std::exchange(head_, head_->next));
  }

  void give(T* spare) {
    if (room_ == 0) {
      delete spare;
    } else {
      --room_;
      spare->next = std::exchange(head_, spare);
    }
  }

 private:
  T* head_ = nullptr;
  std::size_t room_;
};

}  // namespace libzap
