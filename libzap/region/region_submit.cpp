// The data path: sending operations, and sending them again after a failure.
#include "libzap/region/region.hpp"

namespace libzap::region {
namespace {

// An operation that itself breaks each connection must not go round for ever.
constexpr unsigned kMostTries = 8;

// The owner has turned it down, as it does for memory that has moved or gone.
bool was_refused(zap_err_t status) {
  return status >= ZAP_ERR_REMOTE_MAP && status <= ZAP_ERR_REMOTE_PERMISSION;
}

// The fault lies in the caller's memory. ZAP_ERR_LOCAL_OPERATION is the adapter's, as when its port
// goes down, and another path may do.
bool is_local_fault(zap_err_t status) {
  return status == ZAP_ERR_MAPPING || status == ZAP_ERR_RESOURCE || status == ZAP_ERR_LOCAL_LEN ||
         status == ZAP_ERR_LOCAL_PERMISSION;
}

}  // namespace

void Region::Op::fail(zap_err_t failure, const char* why) noexcept {
  status = failure;
  keep_cause(cause, why);
}

// While it is out as one operation of the core's, that holds the map.
void Region::Op::hold_map() {
  if (map != nullptr && !std::exchange(holds_map, true)) {
    map->hold();
  }
}

void Region::check(const Transfer& transfer) const {
  if (sealed_) {
    throw Failure(ZAP_ERR_PARAMETER, "this version of '{}' has been committed or released",
                  target_.name);
  }
  if (!range_within(transfer.offset, transfer.length, 0, size_)) {
    throw Failure(ZAP_ERR_REMOTE_LEN, "{} bytes at offset {} lie outside '{}', which has {} bytes",
                  transfer.length, transfer.offset, target_.name, size_);
  }
  if (transfer.kind != ZAP_OP_READ && access_ != kAllAccess) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", target_.name);
  }
  if (transfer.kind == ZAP_OP_ATOMIC && transfer.offset % sizeof(std::uint64_t) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the offset {} is not a multiple of 8", transfer.offset);
  }
  if (transfer.map != nullptr &&
      !transfer.map->covers(address_of(transfer.data), transfer.length)) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the buffer lies outside its map");
  }
}

void Region::start(const Transfer& transfer) {
  check(transfer);
  const Lock lock(mutex_);
  if (target_.slot != 0 && is_writable()) {
    renew_draft();
  }
  std::unique_ptr<Op> op = pool_.take();
  static_cast<Transfer&>(*op) = transfer;
  op->tries = 0;
  op->region = this;
  if (bound_) {
    submit(*op);
  }
  if (!bound_) {
    request_repair();
  }
  if (unconcluded_++ == 0) {
    self_ = shared_from_this();
  }
  Op* started = op.release();
  if (started->events_due != 1) {
    started->hold_map();
  }
  if (started->events_due == 0) {
    waiting_.push(started);
  }
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): otherwise its completion has it

// Needs the lock. The daemon cannot see a writer's progress for itself.
void Region::renew_draft() {
  if (const Time now = Clock::now(); now - renewed_ > client_->timeout() / 4) {
    renewed_ = now;
    binding_.session->tell(Method::kRenew, encode(target_));
  }
}

// Needs the lock. If the connection is down, it unbinds instead.
void Region::submit(Op& op) {
  history_.check(target_.name, op.use());
  Endpoint& endpoint = binding_.session->endpoint();
  const Map& remote = *binding_.map;
  const void* there = pointer_to(remote.address() + op.offset);
  Completion* context = &op;
  op.status = ZAP_ERR_OK;
  try {
    op.kind == ZAP_OP_ATOMIC
        ? endpoint.atomic(remote, there, *op.atomic, context)
        : endpoint.transfer(op.kind, *op.map, op.data, remote, there, op.length, context);
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
    bound_ = false;
    return;
  }
  ++in_flight_;
  ++op.tries;
  op.events_due = 1;
  // An adapter may complete a write before it is in the peer's memory, but not a later read.
  if (Map* sink = binding_.session->sink(); sink != nullptr && op.kind == ZAP_OP_WRITE) {
    const auto follow = [&] {
      endpoint.transfer(ZAP_OP_READ, *sink, pointer_to(sink->address()), remote,
                        pointer_to(remote.address()), 1, context);
      ++op.events_due;
    };
    attempt(follow, [&](zap_err_t status, const char* cause) {
      op.fail(status, cause);
      return status;
    });
  }
}

[[gnu::flatten]] void Region::on_event(Op& op, const zap_event& event) noexcept {
  Lock lock(mutex_);
  if (event.status != ZAP_ERR_OK && op.status == ZAP_ERR_OK) {
    op.fail(event.status, zap_last_error());
  }
  if (--op.events_due > 0) {
    return;
  }
  --in_flight_;
  Ops ended;
  if (op.status == ZAP_ERR_OK) {
    if (op.kind == ZAP_OP_ATOMIC) {
      op.atomic->previous = load<std::uint64_t>({event.data, event.data_len}, 0);
    }
    history_.note(op.use());
    ended.push(&op);
  } else if (op.kind == ZAP_OP_ATOMIC && !was_refused(op.status)) {
    op.status = ZAP_ERR_FLUSH;
    attempt([&] { op.cause.insert(0, "the word may or may not have changed: "); }, set_error);
    ended.push(&op);
  } else if (is_local_fault(op.status) || op.tries == kMostTries) {
    ended.push(&op);
  } else {
    bound_ = false;
    op.hold_map();
    failed_.push(&op);
  }
  if (!failed_.empty() || !waiting_.empty()) {
    attempt([&] { request_repair(); },
            [&](zap_err_t status, const char* cause) {
              fail_all(status, cause, ended);
              return status;
            });
  }
  conclude(std::move(ended), std::move(lock));
}

// Needs the lock.
void Region::request_repair() {
  if (in_flight_ == 0 && !repairing_) {
    client_->errands().add([self = shared_from_this(), now = Clock::now()] { self->repair(now); });
    repairing_ = true;
  }
}

void Region::fail_all(zap_err_t status, const char* cause, Ops& ended) noexcept {
  failed_.append(waiting_);
  while (Op* op = failed_.pop()) {
    op->fail(status, cause);
    ended.push(op);
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
void Region::repair(Time asked) noexcept {
  Lock lock(mutex_);
  const bool were_sent = !failed_.empty();
  lock.unlock();
  const auto reopen = [&] {
    if (were_sent && !binding_.session->is_up()) {
      if (const Lost lost = binding_.session->end(); client_->is_final(lost)) {
        throw Failure(lost);
      }
    }
    rebind(asked);
  };
  const zap_err_t status = attempt(reopen, set_error);

  lock.lock();
  Ops ended;
  bound_ = status == ZAP_ERR_OK;
  repairing_ = false;
  failed_.append(waiting_);
  waiting_.append(failed_);
  while (bound_ && !waiting_.empty()) {
    Op& op = *waiting_.front();
    if (const zap_err_t refusal = attempt([&] { submit(op); }, set_error); refusal != ZAP_ERR_OK) {
      op.fail(refusal, zap_last_error());
      ended.push(waiting_.pop());
    } else if (bound_) {
      waiting_.pop();
    }
  }
  zap_err_t failure = status;
  if (failure == ZAP_ERR_OK && !bound_) {
    failure = attempt([&] { request_repair(); }, set_error);
  }
  if (failure != ZAP_ERR_OK) {
    fail_all(failure, zap_last_error(), ended);
  }
  conclude(std::move(ended), std::move(lock));
  zap_group_wake(client_->group());
}

// Runs the callbacks, without the lock. Once one has begun, another thread may conclude the last
// operation and so end the region, unless `ended` has more.
void Region::conclude(Ops ended, Lock lock) noexcept {
  std::shared_ptr<Region> last;
  while (Op* op = ended.pop()) {
    if (!lock) {
      lock.lock();
    }
    const Transfer transfer = static_cast<Transfer&>(*op);
    const zap_err_t status = op->status;
    const bool held_map = std::exchange(op->holds_map, false);
    if (status != ZAP_ERR_OK) {
      set_error(status, op->cause.c_str());
    }
    pool_.give(op);
    if (--unconcluded_ == 0) {
      last = std::move(self_);
    }
    lock.unlock();
    if (held_map) {
      transfer.map->release();
    }
    transfer.done(status, transfer.context);
  }
  lock = {};
}

}  // namespace libzap::region
