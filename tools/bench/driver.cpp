#include "tools/bench/driver.hpp"

#include <algorithm>
#include <cstring>

namespace libzap::bench {
namespace {

constexpr std::size_t kShiftStep = 64;
// A slot's first operation, its last, and one in this many are checked in full. For a write that
// takes a read, which is not counted.
constexpr std::uint64_t kRoundsPerFullCheck = 61;
// Of any other read or echo, this much is checked at each end. To compare all of a large one takes
// as long as to copy it.
constexpr std::size_t kCheckedAtEnds = 4 * kKiB;

std::size_t shift_in(std::uint64_t round) { return round * kShiftStep % Work::kShiftRange; }

}  // namespace

Run::Run(const Work& each, bool thorough)
    : work(each), checks_all(thorough), pattern(work.pattern_size(), ZAP_ACCESS_NONE) {
  fill_with_pattern(pattern.bytes());
}

double Run::memcpy_bytes_per_second(Clock::duration length) const {
  const cli::Memory landing(work.slots_size(), ZAP_ACCESS_NONE);
  const auto copy_round = [&](std::uint64_t round) {
    for (std::size_t offset = 0; offset < work.slots_size(); offset += work.size) {
      copy_to(&landing.bytes()[offset],
              pattern.bytes().subspan(offset + shift_in(round), work.size));
    }
  };
  copy_round(0);  // for the page faults
  const std::uint64_t rounds_per_look = 1 + kMiB / work.slots_size();
  const auto start = Clock::now();
  std::uint64_t rounds = 0;
  while (rounds % rounds_per_look != 0 || Clock::now() - start < length) {
    copy_round(++rounds);
  }
  return static_cast<double>(rounds * work.slots_size()) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

Driver::Driver(Run& run, std::span<const cli::Address> addresses, std::chrono::milliseconds timeout)
    : run_(run),
      work_(run.work),
      landing_(work_.slots_size(), ZAP_ACCESS_NONE),
      slots_(work_.window),
      client_(cli::Client::connect(addresses, work_.encode(), timeout)) {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].offset = index * work_.size;
  }
}

// The slots belong to the I/O thread, so an empty read hands the start over to it.
void Driver::start(std::uint64_t count) {
  count_ = count;
  client_->start([this](const zap_event& event) { return on_event(event); });
  client_->read(0, landing_, landing_.bytes().first(0));
}

MutableBytes Driver::expected(const Slot& slot) const {
  return run_.pattern.bytes().subspan(slot.offset + shift_in(slot.round), work_.size);
}

MutableBytes Driver::landing(const Slot& slot) const {
  return landing_.bytes().subspan(slot.offset, work_.size);
}

bool Driver::may_issue() const {
  return issued_ < count_ && !run_.stopping.load(std::memory_order_relaxed);
}

void Driver::issue(Slot& slot) {
  ++issued_;
  ++slot.round;
  if (&slot == slots_.data()) {
    timed_since_ = Clock::now();
  }
  const MutableBytes bytes = expected(slot);
  switch (work_.op) {
    case Op::kRead:
      client_->read(address_of(bytes.data()) - address_of(run_.pattern.bytes().data()), landing_,
                    landing(slot), &slot);
      break;
    case Op::kWrite:
      client_->write(slot.offset, run_.pattern, bytes, &slot);
      break;
    case Op::kSend:
      cli::check(
          zap_send_mapped(client_->ep(), run_.pattern.map(), bytes.data(), bytes.size(), nullptr));
  }
}

bool Driver::on_event(const zap_event& event) {
  auto* slot = static_cast<Slot*>(event.context);
  if (event.type == ZAP_EVENT_SEND_MAPPED_COMPLETE) {
    return false;
  }
  if (event.type == ZAP_EVENT_RECV_COMPLETE) {
    slot = &slots_[next_echo_++ % slots_.size()];
  }
  if (slot == nullptr) {
    for (; active_slots_ < slots_.size() && may_issue(); ++active_slots_) {
      issue(slots_[active_slots_]);
    }
    return active_slots_ == 0;
  }

  const bool read_back = work_.op == Op::kWrite && event.type == ZAP_EVENT_READ_COMPLETE;
  if (slot == slots_.data() && !read_back) {
    run_.latencies.add(Clock::now() - timed_since_);
  }
  const bool goes_on = may_issue();
  const bool in_full = run_.checks_all || !goes_on || slot->round % kRoundsPerFullCheck == 1;
  if (event.type != ZAP_EVENT_WRITE_COMPLETE) {
    verify(*slot, work_.op == Op::kSend ? Bytes(event.data, event.data_len) : landing(*slot),
           in_full);
  } else if (in_full) {
    client_->read(slot->offset, landing_, landing(*slot), slot);
    return false;
  }
  if (goes_on) {
    issue(*slot);
  }
  return !goes_on && --active_slots_ == 0;
}

void Driver::verify(const Slot& slot, Bytes arrived, bool in_full) const {
  const Bytes due = expected(slot);
  const auto same = [&](std::size_t offset, std::size_t length) {
    return std::memcmp(arrived.data() + offset, due.data() + offset, length) == 0;
  };
  const std::size_t size = due.size();
  const bool whole = in_full || size <= 2 * kCheckedAtEnds;
  if (arrived.size() != size ||
      !(whole ? same(0, size)
              : same(0, kCheckedAtEnds) && same(size - kCheckedAtEnds, kCheckedAtEnds))) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}, at offset {} of an operation",
                     client_->address().text,
                     std::ranges::mismatch(arrived, due).in1 - arrived.begin());
  }
}

}  // namespace libzap::bench
