// How a RemoteMemory keeps the order of its operations around an asynchronous one that is striped.
#include "libzap/region/striping.hpp"

namespace libzap::region {

Ranges RemoteMemory::Op::as_ranges() const {
  return ranges.empty() ? Ranges(offset, bytes_at(data, length)) : Ranges(ranges);
}

// Returns whether the operation belongs in held_back_. The caller holds the lock.
bool RemoteMemory::hold_back(Op& op) {
  op.is_striped = !op.awaited && op.kind != ZAP_OP_ATOMIC &&
                  should_stripe(client_->rails(), op.kind, op.as_ranges());
  if (op.is_striped && !holds_back_) {
    client_->spawn(run_held_back(shared_from_this()));
    holds_back_ = true;
  }
  return holds_back_ && !op.has_its_turn;
}

Task<> RemoteMemory::run_held_back(Ptr self) {
  while (const Op* op = self->release_held_back()) {
    while (!self->has_drained()) {
      co_await self->drained_.wait();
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

// Sends the operations up to the next striped one, which it returns and leaves in its place.
// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
RemoteMemory::Op* RemoteMemory::release_held_back() noexcept {
  Lock lock(mutex_);
  Ops ended;
  while (!held_back_.empty() && !held_back_.front()->is_striped) {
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
    } else if (op.events_due == 0) {
      op.leave_detour();
      waiting_.push(&op);
    }
  }
  Op* striped = held_back_.front();
  holds_back_ = striped != nullptr;
  run_callbacks(std::move(ended), std::move(lock));
  return striped;
}

bool RemoteMemory::has_drained() {
  const Lock lock(mutex_);
  drained_.reset();
  return in_flight_ == 0 && failed_.empty() && waiting_.empty();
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
