// How a RemoteMemory keeps the order of its operations where the transports would not.
#include <algorithm>

#include "libzap/region/striping.hpp"

namespace libzap::region {

Ranges RemoteMemory::Op::as_ranges() const {
  return ranges.empty() ? Ranges(offset, bytes_at(data, length)) : Ranges(ranges);
}

bool RemoteMemory::Op::overlaps(const zap_range& range) const {
  const zap_range whole{offset, nullptr, length};
  return std::ranges::any_of(
      ranges.empty() ? std::span(&whole, 1) : ranges, [&](const zap_range& own) {
        return own.offset < range.offset + range.len && range.offset < own.offset + own.len;
      });
}

// Any write could disturb a long read, by telling another client that it may now change those
// bytes. It is quicker to wait than to compare a batch, or very many reads.
bool RemoteMemory::could_disturb_a_read(const Op& op) const {
  constexpr std::size_t kLongestShortRead = 8 * kKiB;  // which a stream answers at once
  constexpr std::size_t kMostCompared = 256;
  std::size_t compared = 0;
  for (const Op* read = reads_.front(); read != nullptr && op.kind != ZAP_OP_READ;
       read = read->next_read) {
    if (!read->ranges.empty() || read->length > kLongestShortRead || ++compared > kMostCompared ||
        op.overlaps({read->offset, nullptr, read->length})) {
      return true;
    }
  }
  return false;
}

// Returns whether the operation belongs in held_back_. The caller holds the lock.
bool RemoteMemory::hold_back(Op& op) {
  op.is_striped = !op.awaited && op.kind != ZAP_OP_ATOMIC &&
                  should_stripe(member().rails(), op.kind, op.as_ranges());
  if (!holds_back_ && (op.is_striped || could_disturb_a_read(op))) {
    client_->spawn(run_held_back(shared_from_this()));
    holds_back_ = true;
  }
  return holds_back_ && !op.has_its_turn;
}

Task<> RemoteMemory::run_held_back(Ptr self) {
  while (self->release_held_back()) {
    while (!self->has_drained()) {
      co_await self->drained_.wait();
    }
    const Op* op = self->next_striped();
    if (op == nullptr) {
      continue;
    }
    zap_err_t status = ZAP_ERR_OK;
    try {
      const Ranges ranges = op->as_ranges();
      const Striped how{op->kind, op->map};
      co_await stripe(*self, ranges, how);
    } catch (const std::exception&) {
      status = record_current_exception();
    }
    self->end_striped(status);
  }
}

// Sends the operations up to the next one that must wait, and returns whether there is one.
// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
bool RemoteMemory::release_held_back() noexcept {
  Lock lock(mutex_);
  Ops ended;
  while (!held_back_.empty() && !held_back_.front()->is_striped &&
         !could_disturb_a_read(*held_back_.front())) {
    Op& op = *held_back_.pop();
    const auto send = [&] {
      if (bound_) {
        submit(op);
      }
      if (!bound_) {
        request_repair();
      }
    };
    if (const zap_err_t refusal = attempt(send, set_error); refusal != ZAP_ERR_OK) {
      op.fail(refusal, zap_last_error());
      ended.push(&op);
      continue;
    }
    note_sent(op);
    if (op.events_due == 0) {
      op.leave_detour();
      waiting_.push(&op);
    }
  }
  const bool has_more = holds_back_ = !held_back_.empty();
  run_callbacks(std::move(ended), std::move(lock));
  return has_more;
}

// It stays in its place, so that the handle is not idle. Only a blocking call's operation can be
// abandoned, and so leave that place.
const RemoteMemory::Op* RemoteMemory::next_striped() {
  const Lock lock(mutex_);
  return !held_back_.empty() && held_back_.front()->is_striped ? held_back_.front() : nullptr;
}

bool RemoteMemory::has_drained() {
  const Lock lock(mutex_);
  drained_.reset();
  return in_flight_ == 0 && failed_.empty() && waiting_.empty() && reads_.empty();
}

// If `status` is a failure, that is this thread's last error.
void RemoteMemory::end_striped(zap_err_t status) noexcept {
  Lock lock(mutex_);
  Ops ended;
  ended.push(held_back_.pop());
  ended.front()->fail(status, status == ZAP_ERR_OK ? "" : zap_last_error());
  run_callbacks(std::move(ended), std::move(lock));
}

}  // namespace libzap::region
