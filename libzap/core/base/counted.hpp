#pragma once

#include <atomic>
#include <cstdint>

#include "support/immovable.hpp"

namespace libzap {

// An object that lives for as long as it is held. It starts with one hold.
class Counted : Immovable {
 public:
  void hold() { holds_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    if (holds_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      destroy();
    }
  }

 protected:
  virtual ~Counted() = default;
  virtual void destroy() noexcept { delete this; }

 private:
  std::atomic<std::uint32_t> holds_ = 1;
};

// Holds an object until the end of a scope.
class Hold : Immovable {
 public:
  explicit Hold(Counted& object) : object_(object) { object_.hold(); }
  ~Hold() { object_.release(); }

 private:
  Counted& object_;
};

}  // namespace libzap
