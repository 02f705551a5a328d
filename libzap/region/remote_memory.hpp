#pragma once

#include "libzap/region/pointer.hpp"

namespace libzap::region {

// What an operation does, and the callback that it ends in.
struct Operation {
  [[nodiscard]] History::Use use() const {
    return kind == ZAP_OP_READ ? History::Use::kRead : History::Use::kWrite;
  }

  zap_op_kind kind = ZAP_OP_READ;
  std::uint64_t offset = 0;
  std::size_t length = 0;
  Map* map = nullptr;  // of a read or a write
  const void* data = nullptr;
  zap_atomic* atomic = nullptr;
  zap_region_done_fn_t done = nullptr;
  void* context = nullptr;
};

// Registered memory through which one small transfer at a time is copied. A copy costs far less
// than an adapter's registration.
struct BounceBuffer {
  std::atomic<bool> in_use = false;
  std::unique_ptr<MappedBuffer> memory;
};

// Memory in the daemon: a raw region, or the head or a slot of a versioned one. Its operations take
// effect in the order in which they were started. Any thread may use it.
//
// While it is *bound* to a connection's map, operations go straight out. One that fails unbinds it.
// Once nothing is in flight, a background task opens it again, and sends what is left in the same
// order. That one path serves a lost connection, a move and a removal.
class RemoteMemory : public std::enable_shared_from_this<RemoteMemory>, Immovable {
 public:
  using Ptr = std::shared_ptr<RemoteMemory>;

  // The result reaches at most `longest` bytes of the target's memory.
  static Task<Ptr> open(Client& client, const Target& target, unsigned access,
                        std::uint64_t longest = UINT64_MAX);
  RemoteMemory(Client& client, Target target, unsigned access, std::uint64_t size,
               const Description& description);

  [[nodiscard]] Client& client() const { return *client_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool is_writable() const { return access_ == kAllAccess; }

  // The region's size and flags, as they were when it was opened.
  [[nodiscard]] std::uint64_t region_size() const { return region_size_; }
  [[nodiscard]] std::uint64_t region_flags() const { return region_flags_; }

  // check() throws Failure for an operation that start() would refuse.
  void check(const Operation& operation) const;
  void start(const Operation& operation);
  bool is_idle();
  Task<Description> sync();

  // A transfer in several operations calls these two around them, as content may be lost between.
  std::uint64_t losses();
  void check_no_loss_since(std::uint64_t losses);
  BounceBuffer& bounce_buffer() { return bounce_buffer_; }

  Task<void*> map();
  void unmap() { pointer_.unmap(); }

  // Unmaps the pointer, and refuses further operations.
  void seal();

  // Keeps a hold or a draft alive for as long as operations on its slot can be under way.
  void keep(std::shared_ptr<void> claim) { claim_ = std::move(claim); }

 private:
  using Lock = std::unique_lock<QuickMutex>;

  struct Binding {
    ConnectionPtr connection;
    MapReference map;
  };

  struct Op final : Operation, EventHandler {
    void on_event(const zap_event& event) noexcept override { memory->on_event(*this, event); }
    [[gnu::noinline]] void fail(zap_err_t failure, const char* why) noexcept;
    [[gnu::noinline]] void explain(const char* lead) noexcept;
    void retain_map();

    RemoteMemory* memory = nullptr;
    Op* next = nullptr;
    bool retains_map = false;
    unsigned events_due = 0;
    unsigned tries = 0;
    zap_err_t status = ZAP_ERR_OK;
    std::string cause;
  };
  using Ops = Chain<Op, &Op::next>;

  [[gnu::noinline]] void renew_draft();
  void submit(Op& op);
  void on_event(Op& op, const zap_event& event) noexcept;
  [[gnu::noinline]] void request_repair();
  static Task<> repair(Ptr self, bool were_sent);
  Task<> rebind(bool were_sent);
  void resubmit(zap_err_t status) noexcept;
  [[gnu::noinline]] void fail_all(zap_err_t status, const char* cause, Ops& ended) noexcept;
  void run_callbacks(Ops ended, Lock lock) noexcept;

  const std::shared_ptr<Client> client_;
  const Target target_;
  const std::uint64_t size_;
  const unsigned access_;
  const std::uint64_t region_size_;
  const std::uint64_t region_flags_;
  std::atomic<bool> sealed_ = false;
  std::shared_ptr<void> claim_;
  BounceBuffer bounce_buffer_;

  QuickMutex mutex_;
  Binding binding_;
  bool bound_ = true;
  bool repairing_ = false;
  std::size_t in_flight_ = 0;
  std::size_t unfinished_ = 0;  // operations whose callback has not begun
  Ptr self_;                    // while there are any
  Ops failed_;                  // to be sent again
  Ops waiting_;                 // started while the memory was unbound
  Pool<Op> pool_{1024};
  History history_;
  Time renewed_ = Clock::now();  // of a draft
  Pointer pointer_{*client_, target_, access_, mutex_, history_};
};

}  // namespace libzap::region
