#include "tools/bench/endpoint_driver.hpp"

#include <algorithm>
#include <utility>

#include "cli/program.hpp"
#include "support/units.hpp"

namespace libzap::bench {

// Submits an empty read, so that its completion fills the window on the I/O thread.
void EndpointDriver::start(std::uint64_t count) {
  count_ = count;
  client_->start([this](const zap_event& event) { return on_event(event); });
  client_->read(0, destination_, destination_.bytes().first(0));
}

// Once every message has been delivered, the library has no deadline for the echoes, so this
// function enforces one. Time for which this process was paused does not count against the server.
bool EndpointDriver::wait(Clock::time_point deadline) {
  constexpr std::chrono::seconds kMaxCheckInterval{1};
  if (client_->wait(deadline)) {
    return true;
  }
  const std::size_t echoes = next_echo_.load(std::memory_order_relaxed);
  const bool silent = run_.workload.op == Op::kSend &&
                      std::exchange(echoes_seen_, echoes) == echoes &&
                      zap_ep_sq_sz(client_->ep()) == 0;
  const Clock::time_point now = Clock::now();
  const auto passed =
      std::min<Clock::duration>(now - std::exchange(last_check_, now), kMaxCheckInterval);
  silence_ = silent ? silence_ + passed : Clock::duration();
  if (silence_ >= peer_timeout_) {
    throw cli::Fatal(cli::Exit::kUnreachable, "{} did not answer within {} (ZAP_PEER_TIMEOUT)",
                     server().text, format_duration(peer_timeout_));
  }
  return false;
}

void EndpointDriver::submit(MutableBytes bytes, WindowSlot& slot) {
  if (run_.workload.op == Op::kWrite) {
    client_->write(slot.offset, run_.pattern, bytes, &slot);
  } else if (run_.workload.op == Op::kFetchAdd) {
    client_->fetch_add(0, 1, &slot);
  } else {
    client_->send(run_.pattern, bytes);
  }
}

[[gnu::flatten]] bool EndpointDriver::on_event(const zap_event& event) {
  if (event.type == ZAP_EVENT_SEND_MAPPED_COMPLETE) {
    return false;
  }
  auto* slot = static_cast<WindowSlot*>(event.context);
  if (event.type == ZAP_EVENT_RECV_COMPLETE) {
    const std::size_t echo = next_echo_.load(std::memory_order_relaxed);
    next_echo_.store(echo + 1, std::memory_order_relaxed);
    slot = &slots_[echo % slots_.size()];
  }
  return slot == nullptr ? fill() : on_completion(*slot, {event.data, event.data_len});
}

}  // namespace libzap::bench
