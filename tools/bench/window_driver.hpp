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
  struct Place : Slot {
    WindowDriver* driver = nullptr;
    bool reading_back = false;  // what it has just written
  };

  explicit WindowDriver(Run& run);

  // Each completes with `place` as its context. An offset is in the server's memory.
  virtual void read(std::size_t offset, MutableBytes into, Place& place) = 0;
  virtual void change(MutableBytes bytes, Place& place) = 0;  // any other operation

  // These return true once every slot has come to rest.
  bool fill();
  bool on_completion(Place& place, Bytes answer = {});  // an echo, or an atomic's word

  Run& run_;
  const cli::Buffer landing_;
  std::vector<Place> places_;
  std::uint64_t count_ = 0;

 private:
  void issue(Place& place);
  void verify_count(std::uint64_t previous);
  [[nodiscard]] bool may_issue() const {
    return issued_ < count_ && !run_.stopping.load(std::memory_order_relaxed);
  }
  [[nodiscard]] MutableBytes landing(const Slot& slot) const {
    return landing_.bytes().subspan(slot.offset, run_.work.size);
  }

  std::size_t active_ = 0;
  std::uint64_t additions_ = 0;
  std::uint64_t issued_ = 0;
  Clock::time_point timed_since_;
};

}  // namespace libzap::bench
