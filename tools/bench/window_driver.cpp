#include "tools/bench/window_driver.hpp"

#include "cli/program.hpp"

namespace libzap::bench {

WindowDriver::WindowDriver(Run& run)
    : run_(run), landing_(run.work.slots_size()), places_(run.work.window) {
  for (std::size_t index = 0; index < places_.size(); ++index) {
    places_[index].place(index, run.work.size);
    places_[index].driver = this;
  }
}

void WindowDriver::issue(Place& place) {
  ++issued_;
  ++place.round;
  if (&place == places_.data() && weight_of(place.round) > 0) {
    timed_since_ = Clock::now();
  }
  const MutableBytes bytes = run_.expected(place);
  if (run_.work.op == Op::kRead) {
    read(address_of(bytes.data()) - address_of(run_.pattern.bytes().data()), landing(place), place);
  } else {
    change(bytes, place);
  }
}

bool WindowDriver::fill() {
  for (; active_ < places_.size() && may_issue(); ++active_) {
    issue(places_[active_]);
  }
  return active_ == 0;
}

bool WindowDriver::on_completion(Place& place, Bytes answer) {
  const Op op = run_.work.op;
  const bool read_back = std::exchange(place.reading_back, false);
  if (&place == places_.data() && weight_of(place.round) > 0 && !read_back) {
    run_.latencies.add(Clock::now() - timed_since_, weight_of(place.round));
  }
  const bool goes_on = may_issue();
  const bool in_full = run_.checks_in_full(place, !goes_on);
  if (op == Op::kFetchAdd) {
    verify_count(load<std::uint64_t>(answer, 0));
  } else if (op != Op::kWrite || read_back) {
    run_.verify(place, op == Op::kSend ? answer : landing(place), in_full, server());
  } else if (in_full) {
    place.reading_back = true;
    read(place.offset, landing(place), place);
    return false;
  }
  if (goes_on) {
    issue(place);
  }
  return !goes_on && --active_ == 0;
}

// The word is this connection's alone, and its operations take effect in order.
void WindowDriver::verify_count(std::uint64_t previous) {
  if (previous != additions_++) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}: the word was {} after {} additions",
                     server().text, previous, additions_ - 1);
  }
}

}  // namespace libzap::bench
