#include "libzap/region/rail.hpp"

namespace libzap::region {

Rail::Record Rail::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

// A side rail that comes too late for its lead must not displace the next lead.
void Rail::note_connected(ConnectionPtr connection) {
  const std::lock_guard lock(mutex_);
  if (connection->is_side_rail() && connection_ && connection_->is_up()) {
    return;
  }
  connection_.swap(connection);
  record_ = {true, true, false, {}};
  round_trip_.reset();
  reads_.throughput.start_afresh();
  writes_.throughput.start_afresh();
}

// The recorded cause always names the rail.
void Rail::note_failure(const std::string& cause, bool is_foreign) {
  const bool names_rail = cause.find(address_.text) != std::string::npos;
  const std::lock_guard lock(mutex_);
  record_ = {true, record_.is_proven, record_.is_foreign || is_foreign,
             names_rail ? cause : address_.text + ": " + cause};
}

// A daemon may well have addresses that this host was never meant to reach.
bool Rail::should_tell(bool is_left_out) {
  const std::lock_guard lock(mutex_);
  return (!is_learned_ || record_.is_proven) &&
         std::exchange(is_told_left_out_, is_left_out) != is_left_out;
}

ConnectionPtr Rail::connection() const {
  const std::lock_guard lock(mutex_);
  return connection_ && connection_->is_up() ? connection_ : nullptr;
}

RailReport Rail::report() const {
  const std::lock_guard lock(mutex_);
  const bool is_up = connection_ && connection_->is_up();
  RailReport report{address_.text, "", is_up && !connection_->is_side_rail() ? 1U : 0U,
                    reads_.bytes, writes_.bytes};
  if (!is_up) {
    const bool is_spare = is_learned_ && !record_.was_tried;
    const char* plain = is_spare ? "it has not been needed yet" : "it is not connected at present";
    report.cause = record_.cause.empty() ? plain : record_.cause;
  }
  return report;
}

RailLoad Rail::load(zap_op_kind kind) const {
  const std::lock_guard lock(mutex_);
  const Throughput& throughput = (kind == ZAP_OP_READ ? reads_ : writes_).throughput;
  return {.rate = throughput.rate(),
          .queued = throughput.queued(),
          .round_trip = round_trip_.value_or(Seconds()),
          .is_due_for_trial = throughput.is_due_for_trial(Clock::now())};
}

void Rail::note_round_trip(Seconds time) {
  const std::lock_guard lock(mutex_);
  round_trip_ = std::min(round_trip_.value_or(time), time);
}

void Rail::note_start(zap_op_kind kind, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  direction(kind).throughput.note_start(bytes, Clock::now());
}

void Rail::note_end(zap_op_kind kind, std::uint64_t bytes, bool delivered) {
  const std::lock_guard lock(mutex_);
  direction(kind).throughput.note_end(bytes, delivered, Clock::now());
  direction(kind).bytes += delivered ? bytes : 0;
}

}  // namespace libzap::region
