#include "tools/bench/driver.hpp"

#include <algorithm>
#include <cstring>

namespace libzap::bench {
namespace {

constexpr std::size_t kShiftStep = 64;
// A slot's first write, its last, and one in this many are read back. Those reads are not counted.
constexpr std::uint64_t kWritesPerCheck = 61;

}  // namespace

Run::Run(const Work& each) : work(each), pattern(work.pattern_size(), ZAP_ACCESS_NONE) {
  fill_with_pattern(pattern.bytes());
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
  const std::size_t shift = slot.round * kShiftStep % Work::kShiftRange;
  return run_.pattern.bytes().subspan(slot.offset + shift, work_.size);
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
  if (event.type != ZAP_EVENT_WRITE_COMPLETE) {
    verify(*slot, work_.op == Op::kSend ? Bytes(event.data, event.data_len) : landing(*slot));
  } else if (!goes_on || slot->round % kWritesPerCheck == 1) {
    client_->read(slot->offset, landing_, landing(*slot), slot);
    return false;
  }
  if (goes_on) {
    issue(*slot);
  }
  return !goes_on && --active_slots_ == 0;
}

void Driver::verify(const Slot& slot, Bytes arrived) const {
  const Bytes due = expected(slot);
  if (arrived.size() != due.size() || std::memcmp(arrived.data(), due.data(), due.size()) != 0) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}, at offset {} of an operation",
                     client_->address().text,
                     std::ranges::mismatch(arrived, due).in1 - arrived.begin());
  }
}

}  // namespace libzap::bench
