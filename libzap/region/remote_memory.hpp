#pragma once

#include "libzap/region/open_handle.hpp"
#include "libzap/region/pointer.hpp"
#include "libzap/region/route.hpp"
#include "libzap/region/side_maps.hpp"
#include "libzap/region/written_blocks.hpp"

namespace libzap::region {

// The side rail that a piece of a striped transfer is to take. If that fails, the lead takes it.
struct Detour {
  Binding binding;
  BounceBuffers* bounce_buffers = nullptr;
  bool was_left = false;
  bool is_unfit = false;  // as when its adapter cannot register the caller's memory
};

// What an operation does, and the callback that it ends in.
struct Operation {
  [[nodiscard]] History::Use use() const {
    return kind == ZAP_OP_READ ? History::Use::kRead : History::Use::kWrite;
  }
  [[nodiscard]] bool is_abandoned() const { return abandoned != nullptr && *abandoned; }

  zap_op_kind kind = ZAP_OP_READ;
  std::uint64_t offset = 0;
  std::size_t length = 0;
  Map* map = nullptr;  // of a read or a write; null for any memory, which needs `ranges`
  const void* data = nullptr;
  zap_atomic* atomic = nullptr;
  zap_region_done_fn_t done = nullptr;
  void* context = nullptr;
  std::span<const zap_range> ranges{};  // unless empty, in place of `offset`, `length` and `data`
  const std::atomic<bool>* abandoned = nullptr;  // once this is set, it is not sent again
  Detour* detour = nullptr;
  bool has_its_turn = false;  // it is a piece of the operation for which the others are held back
};

constexpr const char* kAtomicInDoubt = "the word may or may not have changed: ";

// Memory in the daemon: a raw region, or the head or a slot of a versioned one. Its operations take
// effect in the order in which they were started. Any thread may use it.
//
// While it is *bound* to a connection's map, operations go straight out. One that fails unbinds it.
// Once nothing is in flight, a background task opens it again, and sends what is left in the same
// order. That one path serves a lost connection, a move and a removal.
//
// Nothing orders operations on different rails, and a transport may fetch a read's bytes after a
// later write. So a striped asynchronous operation, and a write that could disturb a read, wait for
// the operations before them. They and those after them are *held back* meanwhile.
class RemoteMemory : public std::enable_shared_from_this<RemoteMemory>, Immovable {
 public:
  using Ptr = std::shared_ptr<RemoteMemory>;

  // The result reaches at most `longest` bytes of the target's memory.
  static Task<Ptr> open(Route route, const Target& target, unsigned access,
                        std::uint64_t longest = UINT64_MAX);
  RemoteMemory(const Route& route, Target target, unsigned access, std::uint64_t size,
               const Description& description);

  // The same memory for the child of a fork. It is unbound until its first operation.
  RemoteMemory(Client& client, const RemoteMemory& inherited);

  [[nodiscard]] Client& client() const { return *client_; }
  [[nodiscard]] Route& route() { return route_; }
  [[nodiscard]] Client& member() const { return *member_; }  // to which it was last bound
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool is_writable() const { return access_ == kAllAccess; }

  // The region's size and flags, as they were when it was opened.
  [[nodiscard]] std::uint64_t region_size() const { return region_size_; }
  [[nodiscard]] std::uint64_t region_flags() const { return region_flags_; }
  [[nodiscard]] bool is_replicated() const { return is_replicated_; }
  [[nodiscard]] std::uint64_t shards() const { return shards_; }

  // check() throws Failure for what must not be started. allows() is a quick form of it.
  void check(const Operation& operation) const;
  void check(zap_op_kind kind, const Ranges& ranges, Map* map) const;
  [[nodiscard]] bool allows(zap_op_kind kind, const zap_range& range) const {
    return range_within(range.offset, range.len, 0, size_) &&
           (kind == ZAP_OP_READ || is_writable());
  }

  // Both copy `ranges`, which the caller has checked. The second is for an operation that a
  // coroutine awaits. If it returns a connection, the caller must poll that.
  void start(const Operation& operation);
  ConnectionPtr start_awaited(const Operation& operation, bool may_poll);
  void end_abandoned();  // which ends the connection if it has any in flight
  bool is_idle();
  SideMaps& side_maps();
  Task<Description> sync();

  // A transfer in several operations calls these two around them, as content may be lost between.
  std::uint64_t losses();
  void check_no_loss_since(std::uint64_t losses);

  // For direct.hpp. find_view() refreshes view(), and returns false if the transport has no views.
  // admit_direct() says whether a step may go ahead, during a use of the view.
  bool find_view();
  [[nodiscard]] const ViewReference& view() const { return view_; }
  bool admit_direct(History::Use use) noexcept;
  void note_direct(History::Use use) { history_.note_unlocked(use); }

  Task<void*> map();
  void unmap() { pointer_.unmap(); }

  // Unmaps the pointer, and refuses further operations.
  void seal();
  [[nodiscard]] bool is_sealed() const { return sealed_; }

  // Keeps a hold or a draft alive for as long as operations on its slot can be under way.
  void keep(std::shared_ptr<void> claim) { claim_ = std::move(claim); }

  // The handle of a draft tracks its writes, from before the first. Otherwise written() is null.
  void track_writes() { written_ = std::make_unique<WrittenBlocks>(size_); }
  [[nodiscard]] const WrittenBlocks* written() const { return written_.get(); }
  void note_write(std::uint64_t offset, std::uint64_t length) {
    if (written_) [[unlikely]] {
      written_->note(offset, length);
    }
  }

  // Tells the daemon from time to time that the writer of a draft is getting on.
  void note_progress() noexcept {
    if (is_draft() && is_renewal_due()) {
      renew_draft_unlocked();
    }
  }

 private:
  using Lock = std::unique_lock<QuickMutex>;

  struct Op final : Operation, EventHandler {
    void on_event(const zap_event& event) noexcept override {
      memory->on_event(*this, event, Lock(memory->mutex_));
    }
    bool on_polled_event(const zap_event& event) noexcept override;
    [[gnu::noinline]] void fail(zap_err_t failure, const char* why) noexcept;
    [[gnu::noinline]] void explain(const char* lead) noexcept;
    void retain_map();
    void leave_detour();
    [[gnu::noinline]] void note_failure_on_detour();
    [[nodiscard]] Ranges as_ranges() const;
    [[nodiscard]] bool overlaps(const zap_range& range) const;

    RemoteMemory* memory = nullptr;
    Op* next = nullptr;
    std::vector<zap_range> own_ranges;
    BounceBuffers::Bounce bounce;
    bool awaited = false;
    bool is_striped = false;
    Op* next_read = nullptr;
    bool is_in_reads = false;
    bool retains_map = false;
    unsigned events_due = 0;
    unsigned tries = 0;
    zap_err_t status = ZAP_ERR_OK;
    std::string cause;
  };
  using Ops = Chain<Op, &Op::next>;

  [[nodiscard]] bool is_draft() const { return target_.slot != 0 && is_writable(); }
  [[nodiscard]] bool is_renewal_due() const;
  [[gnu::noinline]] void note_on_draft(const Operation& operation);
  void renew_draft();
  [[gnu::noinline]] void renew_draft_unlocked() noexcept;
  void enqueue(const Operation& operation, bool awaited, Driver driver);
  void submit(Op& op, Driver driver = Driver::kIoThread);
  void post(Op& op, const Binding& binding, Driver driver);
  [[gnu::noinline]] bool post_on_detour(Op& op) noexcept;
  [[gnu::noinline]] void post_ranges(Op& op, const Binding& binding, Driver driver);
  [[gnu::noinline]] static void confirm_write(Op& op, const Binding& binding,
                                              Driver driver) noexcept;
  BounceBuffers& bounce_buffers_of(const Op& op) const;
  void on_event(Op& op, const zap_event& event, Lock lock) noexcept;
  [[gnu::noinline]] void request_repair();
  static Task<> repair(Ptr self, bool were_sent);
  Task<> rebind(bool were_sent);
  Task<> fence_detours(Connection& lead);
  void resubmit(zap_err_t status) noexcept;
  [[gnu::noinline]] void fail_all(zap_err_t status, const char* cause, Ops& ended) noexcept;
  void run_callbacks(Ops ended, Lock lock) noexcept;

  // remote_memory_order.cpp
  [[gnu::noinline]] bool hold_back(Op& op);
  [[nodiscard]] bool could_disturb_a_read(const Op& op) const;
  void note_sent(Op& op) {
    if (op.kind == ZAP_OP_READ && !op.awaited) {
      op.is_in_reads = true;
      reads_.push(&op);
    }
  }
  static Task<> run_held_back(Ptr self);
  bool release_held_back() noexcept;
  const Op* next_striped();
  bool has_drained();
  void end_striped(zap_err_t status) noexcept;

  const std::shared_ptr<Client> client_;
  Route route_;
  std::atomic<Client*> member_ = client_.get();
  const Target target_;
  std::unique_ptr<OpenHandle> open_handle_;  // unless it is a slot
  const std::uint64_t size_;
  const unsigned access_;
  const std::uint64_t region_size_;
  const std::uint64_t region_flags_;
  const bool is_replicated_;
  const std::uint64_t shards_;
  std::atomic<bool> sealed_ = false;
  std::shared_ptr<void> claim_;
  std::unique_ptr<WrittenBlocks> written_;
  ViewReference view_;
  const MapReference any_memory_{new Map(0, UINT64_MAX, ZAP_ACCESS_NONE)};  // never registered

  QuickMutex mutex_;
  Binding binding_;
  bool bound_ = true;
  bool repairing_ = false;
  std::size_t in_flight_ = 0;
  std::size_t unfinished_ = 0;              // operations whose callback has not begun
  std::atomic<std::size_t> unawaited_ = 0;  // those of them that a blocking call must not overtake
  Ptr self_;                                // while there are any
  Ops failed_;                              // to be sent again
  Ops waiting_;                             // started while the memory was unbound
  Ops held_back_;
  Chain<Op, &Op::next_read> reads_;  // the unfinished asynchronous ones that are not held back
  bool holds_back_ = false;          // a task is working through those
  Event drained_;
  std::shared_ptr<SideMaps> side_maps_;
  Pool<Op> pool_{1024};
  History history_;
  std::atomic<Time> renewed_ = Clock::now();  // of a draft
  Pointer pointer_{route_, target_, access_, mutex_, history_};
};

}  // namespace libzap::region
