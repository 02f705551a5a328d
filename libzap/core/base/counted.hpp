#pragma once

#include <atomic>
#include <cstdint>

#include "support/immovable.hpp"

namespace libzap {

// An object that lives for as long as it has references. It starts with one.
class Counted : Immovable {
 public:
  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy();
    }
  }

 protected:
  virtual ~Counted() = default;
  virtual void destroy() noexcept { delete this; }

 private:
  std::atomic<std::uint32_t> references_ = 1;
};

// Keeps an object alive until the end of a scope.
class Retained : Immovable {
 public:
  explicit Retained(Counted& object) : object_(object) { object_.retain(); }
  ~Retained() { object_.release(); }

 private:
  Counted& object_;
};

}  // namespace libzap
