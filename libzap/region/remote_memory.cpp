#include "libzap/region/remote_memory.hpp"

namespace libzap::region {
namespace {

// An operation that itself breaks each connection must not go round for ever.
constexpr unsigned kMostTries = 8;
constexpr const char* kTooManyTries = "the same operation was cut short 8 times: ";

// Whether the daemon has refused the access, as it does for memory that has moved or gone.
bool was_refused(zap_err_t status) {
  return status >= ZAP_ERR_REMOTE_MAP && status <= ZAP_ERR_REMOTE_PERMISSION;
}

// Whether the fault lies in the caller's memory. ZAP_ERR_LOCAL_OPERATION is the adapter's, as when
// its port goes down, and another path may do.
bool is_local_fault(zap_err_t status) {
  return status == ZAP_ERR_MAPPING || status == ZAP_ERR_RESOURCE || status == ZAP_ERR_LOCAL_LEN ||
         status == ZAP_ERR_LOCAL_PERMISSION;
}

}  // namespace

Task<RemoteMemory::Ptr> RemoteMemory::open(Client& client, const Target& target, unsigned access,
                                           std::uint64_t longest) {
  Ptr memory;
  const Client::UseConnection open_it = [&](const ConnectionPtr& connection) -> Task<> {
    Opened opened = co_await connection->open(target, access);
    memory = std::make_shared<RemoteMemory>(
        client, target, access, std::min(longest, opened.map->length()), opened.description);
    memory->binding_ = {connection, std::move(opened.map)};
  };
  co_await client.with_connection(open_it);
  co_return memory;
}

RemoteMemory::RemoteMemory(Client& client, Target target, unsigned access, std::uint64_t size,
                           const Description& description)
    : client_(client.shared_from_this()),
      target_{std::move(target.name), description.id, target.slot, target.token},
      size_(size),
      access_(access),
      region_size_(description.size),
      region_flags_(description.flags) {
  history_.note(description);
}

void RemoteMemory::seal() {
  sealed_ = true;
  unmap();
}

bool RemoteMemory::is_idle() {
  const Lock lock(mutex_);
  return in_flight_ == 0 && failed_.empty() && waiting_.empty();
}

std::uint64_t RemoteMemory::losses() {
  const Lock lock(mutex_);
  return history_.losses();
}

void RemoteMemory::check_no_loss_since(std::uint64_t losses) {
  const Lock lock(mutex_);
  history_.check_since(target_.name, losses);
}

Task<void*> RemoteMemory::map() {
  check({});
  return pointer_.map({shared_from_this(), &pointer_});
}

Task<Description> RemoteMemory::sync() {
  Lock lock(mutex_);
  const std::uint64_t operations = history_.operations();
  lock.unlock();
  Description description;
  const Client::UseConnection sync_it = [&](const ConnectionPtr& connection) -> Task<> {
    description = decode<Description>(
        co_await connection->call(Method::kSync, encode(target_), Connection::Pace::kSlow));
    if (pointer_.is_behind(description)) {
      co_await pointer_.follow(*connection);
    }
  };
  co_await client_->with_connection(sync_it);
  lock.lock();
  history_.note(description);
  history_.check(target_.name, History::Use::kWrite);
  history_.note_sync(description, operations);
  co_return description;
}

void RemoteMemory::Op::fail(zap_err_t failure, const char* why) noexcept {
  status = failure;
  keep_cause(cause, why);
}

// Puts `lead` before the cause, if there is memory for that.
void RemoteMemory::Op::explain(const char* lead) noexcept {
  attempt([&] { cause.insert(0, lead); }, set_error);
}

// Retains the local map, for an operation that waits or is posted in two parts. Otherwise the core
// retains it.
void RemoteMemory::Op::retain_map() {
  if (map != nullptr && !std::exchange(retains_map, true)) {
    map->retain();
  }
}

void RemoteMemory::check(const Operation& operation) const {
  if (sealed_) {
    throw Failure(ZAP_ERR_PARAMETER, "this version of '{}' has been committed or released",
                  target_.name);
  }
  if (!range_within(operation.offset, operation.length, 0, size_)) {
    throw Failure(ZAP_ERR_REMOTE_LEN, "{} bytes at offset {} lie outside '{}', which has {} bytes",
                  operation.length, operation.offset, target_.name, size_);
  }
  if (operation.kind != ZAP_OP_READ && access_ != kAllAccess) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", target_.name);
  }
  if (operation.kind == ZAP_OP_ATOMIC && operation.offset % sizeof(std::uint64_t) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the offset {} is not a multiple of 8", operation.offset);
  }
  if (operation.map != nullptr &&
      !operation.map->covers(address_of(operation.data), operation.length)) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the buffer lies outside its map");
  }
}

void RemoteMemory::start(const Operation& operation) {
  check(operation);
  const Lock lock(mutex_);
  if (target_.slot != 0 && is_writable()) {
    renew_draft();
  }
  std::unique_ptr<Op> op = pool_.take();
  static_cast<Operation&>(*op) = operation;
  op->tries = 0;
  op->memory = this;
  if (bound_) {
    submit(*op);
  }
  if (!bound_) {
    request_repair();
  }
  if (unfinished_++ == 0) {
    self_ = shared_from_this();
  }
  Op* started = op.release();
  if (started->events_due != 1) {
    started->retain_map();
  }
  if (started->events_due == 0) {
    waiting_.push(started);
  }
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): otherwise its completion has it

// Tells the daemon that the writer is making progress, which it cannot see for itself. The caller
// holds the lock.
void RemoteMemory::renew_draft() {
  if (const Time now = Clock::now(); now - renewed_ > client_->timeout() / 4) {
    renewed_ = now;
    binding_.connection->call_async(Method::kRenew, encode(target_));
  }
}

// Posts the operation, or unbinds the memory if the connection is down. The caller holds the lock.
void RemoteMemory::submit(Op& op) {
  history_.check(target_.name, op.use());
  Endpoint& endpoint = binding_.connection->endpoint();
  const Map& remote = *binding_.map;
  const void* there = pointer_to(remote.address() + op.offset);
  EventHandler* context = &op;
  op.status = ZAP_ERR_OK;
  try {
    if (op.kind == ZAP_OP_ATOMIC) {
      post_atomic(endpoint, remote, there, *op.atomic, context);
    } else {
      post_transfer(endpoint, op.kind, *op.map, op.data, remote, there, op.length, context);
    }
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
  if (Map* sink = binding_.connection->sink(); sink != nullptr && op.kind == ZAP_OP_WRITE) {
    const auto follow = [&] {
      post_transfer(endpoint, ZAP_OP_READ, *sink, pointer_to(sink->address()), remote,
                    pointer_to(remote.address()), 1, context);
      ++op.events_due;
    };
    attempt(follow, [&](zap_err_t status, const char* cause) {
      op.fail(status, cause);
      return status;
    });
  }
}

[[gnu::flatten]] void RemoteMemory::on_event(Op& op, const zap_event& event) noexcept {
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
    op.explain("the word may or may not have changed: ");
    ended.push(&op);
  } else if (is_local_fault(op.status)) {
    ended.push(&op);
  } else if (op.tries == kMostTries) {
    op.explain(kTooManyTries);
    ended.push(&op);
  } else {
    bound_ = false;
    op.retain_map();
    failed_.push(&op);
  }
  if (!failed_.empty() || !waiting_.empty()) {
    attempt([&] { request_repair(); },
            [&](zap_err_t status, const char* cause) {
              fail_all(status, cause, ended);
              return status;
            });
  }
  run_callbacks(std::move(ended), std::move(lock));
}

// NOLINTBEGIN(misc-no-recursion): each repair is a new task, which starts later
// The caller holds the lock.
void RemoteMemory::request_repair() {
  if (in_flight_ == 0 && !repairing_) {
    client_->spawn(repair(shared_from_this(), !failed_.empty()));
    repairing_ = true;
  }
}

void RemoteMemory::fail_all(zap_err_t status, const char* cause, Ops& ended) noexcept {
  failed_.append(waiting_);
  while (Op* op = failed_.pop()) {
    op->fail(status, cause);
    ended.push(op);
  }
}

Task<> RemoteMemory::repair(Ptr self, bool were_sent) {
  zap_err_t status = ZAP_ERR_OK;
  try {
    co_await self->rebind(were_sent);
  } catch (const std::exception&) {
    status = record_current_exception();
  }
  self->resubmit(status);
}

// Only this function changes the binding, so it can read that without the lock.
Task<> RemoteMemory::rebind(bool were_sent) {
  if (were_sent && !binding_.connection->is_up()) {
    co_await binding_.connection->close();
    if (const ConnectionLost lost = binding_.connection->cause(); client_->is_final(lost)) {
      throw Failure(lost);
    }
  }
  const Client::UseConnection reopen = [&](const ConnectionPtr& connection) -> Task<> {
    Opened opened = co_await connection->open(target_, access_);
    if (pointer_.is_behind(opened.description)) {
      co_await pointer_.follow(*connection);
    }
    Binding binding{connection, std::move(opened.map)};
    const Lock lock(mutex_);
    std::swap(binding_, binding);
    history_.note(opened.description);
  };
  co_await client_->with_connection(reopen);
}

// Ends a repair. If `status` is a failure, that is this thread's last error.
// NOLINTNEXTLINE(bugprone-exception-escape): what throws runs only inside attempt()
void RemoteMemory::resubmit(zap_err_t status) noexcept {
  Lock lock(mutex_);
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
    try {
      request_repair();
    } catch (const std::exception&) {
      failure = record_current_exception();
    }
  }
  if (failure != ZAP_ERR_OK) {
    fail_all(failure, zap_last_error(), ended);
  }
  run_callbacks(std::move(ended), std::move(lock));
}
// NOLINTEND(misc-no-recursion)

// Runs the callbacks, without the lock. Once one has begun, another thread may finish the last
// operation and so destroy this object, unless `ended` has more.
void RemoteMemory::run_callbacks(Ops ended, Lock lock) noexcept {
  std::shared_ptr<RemoteMemory> last;
  while (Op* op = ended.pop()) {
    if (!lock) {
      lock.lock();
    }
    const Operation operation = static_cast<Operation&>(*op);
    const zap_err_t status = op->status;
    const bool retained_map = std::exchange(op->retains_map, false);
    if (status != ZAP_ERR_OK) {
      set_error(status, op->cause.c_str());
    }
    pool_.give(op);
    if (--unfinished_ == 0) {
      last = std::move(self_);
    }
    lock.unlock();
    if (retained_map) {
      operation.map->release();
    }
    operation.done(status, operation.context);
  }
  lock = {};
}

}  // namespace libzap::region
