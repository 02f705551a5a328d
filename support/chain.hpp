#pragma once

#include <utility>

namespace libzap {

// An intrusive queue, which links its elements through their `Next` member and so never allocates.
// It does not own them. It has no lock, so its owner lets one thread use it at a time.
template <typename T, T* T::* Next>
class Chain {
 public:
  Chain() = default;
  Chain(Chain&& other) noexcept : head_(std::exchange(other.head_, nullptr)), tail_(other.tail_) {}

  [[nodiscard]] bool empty() const { return head_ == nullptr; }
  [[nodiscard]] T* front() const { return head_; }
  [[nodiscard]] T& back() const { return *tail_; }  // The queue must not be empty.

  void push(T* element) {
    element->*Next = nullptr;
    (empty() ? head_ : tail_->*Next) = element;
    tail_ = element;
  }

  // Removes and returns the first element, or returns null if the queue is empty.
  T* pop() { return empty() ? nullptr : std::exchange(head_, head_->*Next); }

  // Searches from the front. Returns whether the element was there.
  bool remove(T* element) {
    T* before = nullptr;
    for (T* each = head_; each != nullptr; before = std::exchange(each, each->*Next)) {
      if (each == element) {
        (before == nullptr ? head_ : before->*Next) = each->*Next;
        tail_ = tail_ == each ? before : tail_;
        return true;
      }
    }
    return false;
  }

  // Moves all of `other` to the end.
  void append(Chain& other) {
    if (!other.empty()) {
      (empty() ? head_ : tail_->*Next) = std::exchange(other.head_, nullptr);
      tail_ = other.tail_;
    }
  }

  // Appends a linked list that ends in null.
  void push_all(T* list) {
    if (list != nullptr) {
      (empty() ? head_ : tail_->*Next) = list;
      for (tail_ = list; tail_->*Next != nullptr;) {
        tail_ = tail_->*Next;
      }
    }
  }

 private:
  T* head_ = nullptr;
  T* tail_ = nullptr;  // The tail is meaningless while the queue is empty.
};

}  // namespace libzap
