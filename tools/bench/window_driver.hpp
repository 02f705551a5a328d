#pragma once

#include <vector>

#include "cli/buffer.hpp"
#include "tools/bench/run.hpp"

namespace libzap::bench {

// Decides what each slot of a window does next, whatever carries it out. The slots belong to the
// thread of the completions.
class WindowDriver : public Driver {
 public:
  [[nodiscard]] std::uint64_t completed() const override { return issued_; }

 protected:
  struct WindowSlot : Slot {
    WindowDriver* driver = nullptr;
    bool reading_back = false;  // what it has just written
  };

  explicit WindowDriver(Run& run);

  // Each completes with `place` as its context. An offset is in the server's memory.
  virtual void read(std::size_t offset, MutableBytes into, WindowSlot& slot) = 0;
  virtual void submit(MutableBytes bytes, WindowSlot& slot) = 0;  // any other operation

  // These return true once every slot has come to rest.
  bool fill();
  bool on_completion(WindowSlot& slot, Bytes answer = {});  // an echo, or an atomic's word

  Run& run_;
  const cli::Buffer destination_;
  std::vector<WindowSlot> slots_;
  std::uint64_t count_ = 0;

 private:
  void issue(WindowSlot& slot);
  void verify_count(std::uint64_t previous);
  [[nodiscard]] bool may_issue() const {
    return issued_ < count_ && !run_.stopping.load(std::memory_order_relaxed);
  }
  [[nodiscard]] MutableBytes destination(const Slot& slot) const {
    return destination_.bytes().subspan(slot.offset, run_.workload.size);
  }

  std::size_t active_ = 0;
  std::uint64_t additions_ = 0;
  std::uint64_t issued_ = 0;
  Clock::time_point timed_slot_started_at_;
};

}  // namespace libzap::bench
