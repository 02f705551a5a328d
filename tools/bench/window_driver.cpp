#include "tools/bench/window_driver.hpp"

#include <utility>

#include "cli/program.hpp"

namespace libzap::bench {

WindowDriver::WindowDriver(Run& run)
    : run_(run), destination_(run.workload.slots_size()), slots_(run.workload.window) {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].set_index(index, run.workload.size);
    slots_[index].driver = this;
  }
}

void WindowDriver::issue(WindowSlot& slot) {
  ++issued_;
  ++slot.round;
  if (&slot == slots_.data() && sample_weight(slot.round) > 0) {
    timed_slot_started_at_ = Clock::now();
  }
  const MutableBytes bytes = run_.expected(slot);
  if (run_.workload.op == Op::kRead) {
    read(address_of(bytes.data()) - address_of(run_.pattern.bytes().data()), destination(slot),
         slot);
  } else {
    submit(bytes, slot);
  }
}

bool WindowDriver::fill() {
  for (; active_ < slots_.size() && may_issue(); ++active_) {
    issue(slots_[active_]);
  }
  return active_ == 0;
}

bool WindowDriver::on_completion(WindowSlot& slot, Bytes answer) {
  const Op op = run_.workload.op;
  const bool read_back = std::exchange(slot.reading_back, false);
  if (&slot == slots_.data() && sample_weight(slot.round) > 0 && !read_back) {
    run_.latencies.add(Clock::now() - timed_slot_started_at_, sample_weight(slot.round));
  }
  const bool continues = may_issue();
  const bool in_full = run_.checks_in_full(slot, !continues);
  if (op == Op::kFetchAdd) {
    verify_count(load<std::uint64_t>(answer, 0));
  } else if (op != Op::kWrite || read_back) {
    run_.verify(slot, op == Op::kSend ? answer : destination(slot), in_full, server());
  } else if (in_full) {
    slot.reading_back = true;
    read(slot.offset, destination(slot), slot);
    return false;
  }
  if (continues) {
    issue(slot);
  }
  return !continues && --active_ == 0;
}

// Only this connection uses the word, and its operations take effect in order.
void WindowDriver::verify_count(std::uint64_t previous) {
  if (previous != additions_++) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}: the word was {} after {} additions",
                     server().text, previous, additions_ - 1);
  }
}

}  // namespace libzap::bench
