#include "libzap/region/remote_memory.hpp"

namespace libzap::region {
namespace {

// An operation that itself breaks each connection must not go round for ever.
constexpr unsigned kMostTries = 8;
constexpr const char* kTooManyTries = "the same operation was cut short 8 times: ";

constexpr std::size_t kMostRangesKept = 1024;  // by a spare operation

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

Task<RemoteMemory::Ptr> RemoteMemory::open(Route route, const Target& target, unsigned access,
                                           std::uint64_t longest) {
  Ptr memory;
  auto handle = target.slot == 0 ? std::make_unique<OpenHandle>(route.client(), target) : nullptr;
  const Route::UseMember open_it = [&](Client& member, const ConnectionPtr& connection) -> Task<> {
    const OpenRequest request{target, access, 0, handle ? handle->number_at(member) : 0};
    Opened opened = co_await connection->open(request);
    memory = std::make_shared<RemoteMemory>(
        route, target, access, std::min(longest, opened.map->length()), opened.description);
    memory->binding_ = {connection, std::move(opened.map)};
    memory->member_ = &member;
    if (handle) {
      handle->note_opened(opened.description);
    }
  };
  co_await route.with_member(open_it);
  memory->open_handle_ = std::move(handle);
  co_return memory;
}

RemoteMemory::RemoteMemory(const Route& route, Target target, unsigned access, std::uint64_t size,
                           const Description& description)
    : client_(route.client().shared_from_this()),
      route_(route, description.id),
      target_{std::move(target.name), description.id, target.slot, target.token, target.shard},
      size_(size),
      access_(access),
      region_size_(std::max(description.size, description.whole_size)),
      region_flags_(description.flags),
      is_replicated_(description.replicas > 1),
      shards_(description.shards) {
  history_.note(description);
}

RemoteMemory::RemoteMemory(Client& client, const RemoteMemory& inherited)
    : client_(client.shared_from_this()),
      route_(client, inherited.target_),
      target_(inherited.target_),
      open_handle_(std::make_unique<OpenHandle>(client, target_)),
      size_(inherited.size_),
      access_(inherited.access_),
      region_size_(inherited.region_size_),
      region_flags_(inherited.region_flags_),
      is_replicated_(inherited.is_replicated_),
      shards_(inherited.shards_),
      bound_(false) {}

void RemoteMemory::seal() {
  sealed_ = true;
  if (is_writable()) {
    view_.await_uses();
  }
  unmap();
}

void RemoteMemory::end_abandoned() {
  Lock lock(mutex_);
  Ops ended;
  for (Ops* list : {&failed_, &waiting_, &held_back_}) {
    for (Ops all = std::move(*list); !all.empty();) {
      Op* op = all.pop();
      if (op->is_abandoned()) {
        op->fail(ZAP_ERR_INTERRUPTED, "the operation was given up");
      }
      (op->is_abandoned() ? ended : *list).push(op);
    }
  }
  const ConnectionPtr busy = in_flight_ > 0 ? binding_.connection : nullptr;
  run_callbacks(std::move(ended), std::move(lock));
  if (busy) {
    busy->endpoint().abort();
  }
}

bool RemoteMemory::is_idle() {
  const Lock lock(mutex_);
  return in_flight_ == 0 && failed_.empty() && waiting_.empty() && held_back_.empty();
}

SideMaps& RemoteMemory::side_maps() {
  const Lock lock(mutex_);
  if (!side_maps_) {
    side_maps_ = std::make_shared<SideMaps>(OpenRequest{target_, access_}, size_);
  }
  return *side_maps_;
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
  check(Operation());
  note_write(0, size_);  // stores through a pointer leave no trace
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
  co_await route_.with_connection(sync_it);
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

void RemoteMemory::Op::leave_detour() {
  if (detour != nullptr) {
    std::exchange(detour, nullptr)->was_left = true;
  }
}

// A write that may yet land keeps its detour, for fence_detours().
void RemoteMemory::Op::note_failure_on_detour() {
  if (detour != nullptr) {
    detour->is_unfit = is_local_fault(status);
  }
  if (kind == ZAP_OP_READ || was_refused(status)) {
    leave_detour();
  }
}

bool RemoteMemory::find_view() {
  if (const ViewReference::Use known(view_); known) {
    return true;
  }
  Lock lock(mutex_);
  if (!binding_.connection || !binding_.connection->is_direct()) {
    return false;
  }
  const Binding binding{binding_.connection, share_reference(*binding_.map)};
  lock.unlock();
  binding.connection->endpoint().connection().find_view(*binding.map, view_);
  return true;
}

bool RemoteMemory::admit_direct(History::Use use) noexcept {
  note_progress();
  return !sealed_ && unawaited_ == 0 && !history_.has_loss_to_report(use);
}

void RemoteMemory::start(const Operation& operation) {
  client_->check_own_process();
  check(operation);
  const Lock lock(mutex_);
  enqueue(operation, false, Driver::kIoThread);
}

ConnectionPtr RemoteMemory::start_awaited(const Operation& operation, bool may_poll) {
  check(operation);
  const Lock lock(mutex_);
  const bool polls = may_poll && bound_ && unawaited_ == 0 && !holds_back_ &&
                     binding_.connection->endpoint().connection().may_poll();
  enqueue(operation, true, polls ? Driver::kCaller : Driver::kIoThread);
  return polls && bound_ ? binding_.connection : nullptr;
}

// The caller holds the lock.
void RemoteMemory::enqueue(const Operation& operation, bool awaited, Driver driver) {
  if (is_draft()) {
    note_on_draft(operation);
  }
  std::unique_ptr<Op> op = pool_.take();
  static_cast<Operation&>(*op) = operation;
  if (!operation.ranges.empty()) {
    op->own_ranges.assign(operation.ranges.begin(), operation.ranges.end());
    op->ranges = op->own_ranges;
  }
  op->awaited = awaited;
  op->tries = 0;
  op->memory = this;
  const bool is_short = operation.length < kShortestStriped && operation.ranges.empty();
  const bool follows_reads = operation.kind != ZAP_OP_READ && !reads_.empty();
  op->is_striped = false;
  const bool is_held_back =
      (holds_back_ || follows_reads || !(awaited || is_short)) && hold_back(*op);
  if (bound_ && !is_held_back) {
    submit(*op, driver);
  }
  if (!bound_ && !is_held_back) {
    request_repair();
  }
  if (unfinished_++ == 0) {
    self_ = shared_from_this();
  }
  if (!awaited) {
    unawaited_.store(unawaited_ + 1, std::memory_order_release);
  }
  Op* started = op.release();
  if (started->events_due != 1) {
    started->retain_map();
  }
  if (is_held_back) {
    held_back_.push(started);
    return;
  }
  note_sent(*started);
  if (started->events_due == 0) {
    started->leave_detour();
    waiting_.push(started);
  }
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): otherwise its completion has it

// The caller holds the lock.
void RemoteMemory::note_on_draft(const Operation& operation) {
  if (operation.kind != ZAP_OP_READ) {
    note_write(operation.offset, operation.length);
    for (const zap_range& range : operation.ranges) {
      note_write(range.offset, range.len);
    }
  }
  renew_draft();
}

// Tells the daemon that the writer is making progress, which it cannot see for itself. The caller
// holds the lock.
void RemoteMemory::renew_draft() {
  if (is_renewal_due()) {
    renewed_ = Clock::now();
    binding_.connection->call_async(Method::kRenew, encode(target_));
  }
}

void RemoteMemory::renew_draft_unlocked() noexcept {
  const Lock lock(mutex_);
  guarded([&] { renew_draft(); });
}

bool RemoteMemory::is_renewal_due() const {
  return Clock::now() - renewed_.load() > client_->timeout() / 4;
}

// Posts the operation, or unbinds the memory if the connection is down. The caller holds the lock.
void RemoteMemory::submit(Op& op, Driver driver) {
  history_.check(target_.name, op.use());
  binding_.connection->note_use();
  if (op.detour != nullptr && post_on_detour(op)) {
    return;
  }
  try {
    post(op, binding_, driver);
  } catch (const Failure& failure) {
    op.bounce.buffer.reset();
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
    bound_ = false;
  }
}

void RemoteMemory::post(Op& op, const Binding& binding, Driver driver) {
  Endpoint& endpoint = binding.connection->endpoint();
  const Map& remote = *binding.map;
  const void* there = pointer_to(remote.address() + op.offset);
  EventHandler* context = &op;
  op.status = ZAP_ERR_OK;
  if (op.kind == ZAP_OP_ATOMIC) {
    post_atomic(endpoint, remote, there, *op.atomic, context, driver);
  } else if (op.ranges.empty()) {
    post_transfer(endpoint, op.kind, *op.map, op.data, remote, there, op.length, context);
  } else {
    post_ranges(op, binding, driver);
  }
  ++in_flight_;
  ++op.tries;
  op.events_due = 1;
  if (binding.connection->sink() != nullptr && op.kind == ZAP_OP_WRITE) {
    confirm_write(op, binding, driver);
  }
}

// Only the history of the lead's daemon has been checked, so the side rail must be that lead's. A
// blocking call must not overtake the asynchronous operations on the lead.
bool RemoteMemory::post_on_detour(Op& op) noexcept {
  const Binding& side = op.detour->binding;
  if (side.connection->follows(*binding_.connection) && binding_.connection->is_up() &&
      (op.has_its_turn || unawaited_ == 0)) {
    if (attempt([&] { post(op, side, Driver::kIoThread); }, set_error) == ZAP_ERR_OK) {
      return true;
    }
    op.detour->is_unfit = true;
  }
  op.bounce.buffer.reset();
  op.leave_detour();
  return false;
}

BounceBuffers& RemoteMemory::bounce_buffers_of(const Op& op) const {
  return op.detour != nullptr ? *op.detour->bounce_buffers : client_->bounce_buffers();
}

void RemoteMemory::post_ranges(Op& op, const Binding& binding, Driver driver) {
  const bool bounces = op.map == nullptr && binding.connection->registers();
  if (bounces) {
    bounce_buffers_of(op).pack(op.bounce, op.kind, op.ranges);
  }
  Map& unbounced = op.map == nullptr ? *any_memory_ : *op.map;
  EventHandler* context = &op;
  post_batch(binding.connection->endpoint(), op.kind, bounces ? op.bounce.buffer->map() : unbounced,
             *binding.map, bounces ? op.bounce.ranges : op.ranges, context, driver);
}

// An adapter may complete a write before it is in the peer's memory, but not a later read.
void RemoteMemory::confirm_write(Op& op, const Binding& binding, Driver driver) noexcept {
  Map& sink = *binding.connection->sink();
  const zap_range byte{0, pointer_to(sink.address()), 1};
  EventHandler* context = &op;
  const auto follow = [&] {
    post_batch(binding.connection->endpoint(), ZAP_OP_READ, sink, *binding.map, {&byte, 1}, context,
               driver);
    ++op.events_due;
  };
  attempt(follow, [&](zap_err_t status, const char* cause) {
    op.fail(status, cause);
    return status;
  });
}

// While the memory is unbound, an event can end other operations, whose callbacks must not run
// here.
bool RemoteMemory::Op::on_polled_event(const zap_event& event) noexcept {
  Lock lock(memory->mutex_);
  if (!memory->bound_) {
    return false;
  }
  memory->on_event(*this, event, std::move(lock));
  return true;
}

[[gnu::flatten]] void RemoteMemory::on_event(Op& op, const zap_event& event, Lock lock) noexcept {
  if (event.status != ZAP_ERR_OK && op.status == ZAP_ERR_OK) {
    op.fail(event.status, zap_last_error());
  }
  if (--op.events_due > 0) {
    return;
  }
  --in_flight_;
  if (op.bounce.buffer && op.status == ZAP_ERR_OK) {
    bounce_buffers_of(op).unpack(op.bounce, op.kind, op.ranges);
  }
  op.bounce.buffer.reset();  // after a failure, a driver may not have finished with it
  Ops ended;
  if (op.status == ZAP_ERR_OK) {
    if (op.kind == ZAP_OP_ATOMIC) {
      op.atomic->previous = load<std::uint64_t>({event.data, event.data_len}, 0);
    }
    history_.note(op.use());
    ended.push(&op);
  } else if (op.kind == ZAP_OP_ATOMIC && !was_refused(op.status)) {
    op.status = ZAP_ERR_FLUSH;
    binding_.connection->prefer_own_cause(op.cause);
    op.explain(kAtomicInDoubt);
    ended.push(&op);
  } else if ((is_local_fault(op.status) && op.detour == nullptr) || op.is_abandoned()) {
    ended.push(&op);
  } else if (op.tries == kMostTries) {
    op.explain(kTooManyTries);
    ended.push(&op);
  } else {
    bound_ = false;
    op.retain_map();
    op.note_failure_on_detour();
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
    route_.check_not_final(member(), binding_.connection->cause());
  }
  const Route::UseMember reopen = [&](Client& found, const ConnectionPtr& connection) -> Task<> {
    co_await fence_detours(*connection);
    const OpenRequest request{target_, access_, 0,
                              open_handle_ ? open_handle_->number_at(found) : 0};
    Opened opened = co_await connection->open(request);
    if (open_handle_) {
      open_handle_->note_opened(opened.description);
    }
    if (pointer_.is_behind(opened.description)) {
      co_await pointer_.follow(*connection);
    }
    Binding binding{connection, std::move(opened.map)};
    const Lock lock(mutex_);
    std::swap(binding_, binding);
    member_ = &found;
    history_.note(opened.description);
    if (side_maps_) {
      side_maps_->clear();
    }
  };
  co_await route_.with_member(reopen);
}

Task<> RemoteMemory::fence_detours(Connection& lead) {
  ConnectionPtr fenced;
  while (true) {
    ConnectionPtr next;
    {
      const Lock lock(mutex_);
      for (Op* op = failed_.front(); op != nullptr; op = op->next) {
        if (op->detour != nullptr && op->detour->binding.connection == fenced) {
          op->leave_detour();
        } else if (op->detour != nullptr) {
          next = op->detour->binding.connection;
        }
      }
    }
    if (!next) {
      co_return;
    }
    co_await lead.fence(*next);
    fenced = next;
  }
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
    ConnectionPtr doomed;
    if (status != ZAP_ERR_OK) [[unlikely]] {
      set_error(status, op->cause.c_str());
      // The write could still land on its side rail. The next login fences that.
      if (op->kind == ZAP_OP_WRITE && op->detour != nullptr && op->tries > 0) {
        doomed = binding_.connection;
      }
    }
    if (!op->awaited) {
      unawaited_.store(unawaited_ - 1, std::memory_order_release);
    }
    if (std::exchange(op->is_in_reads, false)) {
      reads_.remove(op);
    }
    if (holds_back_ && in_flight_ == 0) [[unlikely]] {
      drained_.set();
    }
    if (op->own_ranges.capacity() > kMostRangesKept) {
      op->own_ranges = std::vector<zap_range>();
    }
    pool_.give(op);
    if (--unfinished_ == 0) {
      last = std::move(self_);
    }
    lock.unlock();
    if (doomed) {
      doomed->endpoint().abort();
    }
    if (retained_map) {
      operation.map->release();
    }
    operation.done(status, operation.context);
  }
  lock = {};
}

}  // namespace libzap::region
