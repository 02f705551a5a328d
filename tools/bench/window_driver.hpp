#pragma once

#include <vector>

#include "cli/buffer.hpp"
#include "tools/bench/run.hpp"

namespace libzap::bench {

// A driver that decides what each slot of the window does next. A subclass submits the operations.
// Only the thread that runs the completions uses the slots.
class WindowDriver : public Driver {
 public:
  [[nodiscard]] std::uint64_t completed() const override { return issued_; }

 protected:
  struct WindowSlot : Slot {
    WindowDriver* driver = nullptr;
    bool reading_back = false;  // The slot is reading back what it has just written.
  };

  explicit WindowDriver(Run& run);

  // read() submits a read from `offset` in the server's memory, and submit() any other kind of
  // operation. Both pass `slot` as the operation's context.
  virtual void read(std::size_t offset, MutableBytes into, WindowSlot& slot) = 0;
  virtual void submit(MutableBytes bytes, WindowSlot& slot) = 0;

  // Both return true once every slot has stopped. `answer` is an echoed message, or the previous
  // value of an atomic's word.
  bool fill();
  bool on_completion(WindowSlot& slot, Bytes answer = {});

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
