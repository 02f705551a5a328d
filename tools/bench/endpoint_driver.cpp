#include "tools/bench/endpoint_driver.hpp"

namespace libzap::bench {

EndpointDriver::EndpointDriver(Run& run, std::span<const cli::Address> addresses,
                               std::chrono::milliseconds timeout)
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
void EndpointDriver::start(std::uint64_t count) {
  count_ = count;
  client_->start([this](const zap_event& event) { return on_event(event); });
  client_->read(0, landing_, landing_.bytes().first(0));
}

MutableBytes EndpointDriver::landing(const Slot& slot) const {
  return landing_.bytes().subspan(slot.offset, work_.size);
}

bool EndpointDriver::may_issue() const {
  return issued_ < count_ && !run_.stopping.load(std::memory_order_relaxed);
}

void EndpointDriver::issue(Slot& slot) {
  ++issued_;
  ++slot.round;
  if (&slot == slots_.data()) {
    timed_since_ = Clock::now();
  }
  const MutableBytes bytes = run_.expected(slot);
  switch (work_.op) {
    case Op::kRead:
      client_->read(address_of(bytes.data()) - address_of(run_.pattern.bytes().data()), landing_,
                    landing(slot), &slot);
      break;
    case Op::kWrite:
      client_->write(slot.offset, run_.pattern, bytes, &slot);
      break;
    case Op::kFetchAdd:
      client_->fetch_add(0, 1, &slot);
      break;
    default:
      cli::check(
          zap_send_mapped(client_->ep(), run_.pattern.map(), bytes.data(), bytes.size(), nullptr));
  }
}

bool EndpointDriver::on_event(const zap_event& event) {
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
  const bool in_full = run_.checks_in_full(*slot, !goes_on);
  if (event.type == ZAP_EVENT_ATOMIC_COMPLETE) {
    verify_count(load<std::uint64_t>({event.data, event.data_len}, 0));
  } else if (event.type != ZAP_EVENT_WRITE_COMPLETE) {
    run_.verify(*slot, work_.op == Op::kSend ? Bytes(event.data, event.data_len) : landing(*slot),
                in_full, server());
  } else if (in_full) {
    client_->read(slot->offset, landing_, landing(*slot), slot);
    return false;
  }
  if (goes_on) {
    issue(*slot);
  }
  return !goes_on && --active_slots_ == 0;
}

// The word is this connection's alone, and its operations take effect in order.
void EndpointDriver::verify_count(std::uint64_t previous) {
  if (previous != additions_++) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}: the word was {} after {} additions",
                     server().text, previous, additions_ - 1);
  }
}

}  // namespace libzap::bench
