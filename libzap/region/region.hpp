#pragma once

#include "libzap/region/client.hpp"
#include "libzap/region/history.hpp"
#include "support/shared_memory.hpp"

namespace libzap::region {

class Claim;

// What an operation does.
struct Transfer {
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

// Memory of the daemon's: a raw region, or a part of a versioned one. Its operations take effect in
// the order in which they were started.
//
// While it is *bound* to a connection's map, they go straight out. One that fails unbinds it. Once
// nothing is in flight, an errand opens it again and sends what is left, in the same order.
class Region : public std::enable_shared_from_this<Region>, Immovable {
 public:
  // region.cpp. It reaches no more than `longest` bytes of the target's memory.
  static std::pair<std::shared_ptr<Region>, Record> open(Client& client, const Target& target,
                                                         unsigned access,
                                                         std::uint64_t longest = UINT64_MAX);
  Region(Client& client, Target target, std::uint64_t size, unsigned access);
  void close();  // drops its pointer
  void seal();   // and refuses further operations

  [[nodiscard]] Client& client() const { return *client_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool is_writable() const { return access_ == kAllAccess; }
  bool is_idle();

  // Keeps a hold or a draft for as long as operations on its slot can be under way.
  void keep(std::shared_ptr<Claim> claim) { claim_ = std::move(claim); }

  Record sync();

  // region_mapping.cpp. follow() puts the region's present memory behind its pointer, if it has
  // one.
  void* map();
  void follow(Session& session);

  // region_submit.cpp
  void start(const Transfer& transfer);

  // region_blocking.cpp
  void move(zap_op_kind kind, std::uint64_t offset, Bytes memory);
  std::uint64_t atomic(std::uint64_t offset, zap_atomic terms);

 private:
  using Lock = std::unique_lock<QuickMutex>;

  struct Binding {
    std::shared_ptr<Session> session;
    MapReference map;
  };

  struct Op final : Transfer, Completion {
    void on_event(const zap_event& event) noexcept override { region->on_event(*this, event); }
    [[gnu::noinline]] void fail(zap_err_t failure, const char* why) noexcept;
    void hold_map();

    Region* region = nullptr;
    Op* next = nullptr;
    bool holds_map = false;
    unsigned events_due = 0;
    unsigned tries = 0;
    zap_err_t status = ZAP_ERR_OK;
    std::string cause;
  };
  using Ops = Chain<Op, &Op::next>;

  struct Outcome;

  void check(const Transfer& transfer) const;
  [[gnu::noinline]] void renew_draft();
  void submit(Op& op);
  void on_event(Op& op, const zap_event& event) noexcept;
  [[gnu::noinline]] void request_repair();
  void repair(Time asked) noexcept;
  void rebind(Time asked);
  [[gnu::noinline]] void fail_all(zap_err_t status, const char* cause, Ops& ended) noexcept;
  void conclude(Ops ended, Lock lock) noexcept;
  void await(const Outcome& outcome);
  bool move_small(zap_op_kind kind, std::uint64_t offset, Bytes memory);
  std::pair<Record, Mapping> attach(Session& session);
  void adopt(const Record& record, Mapping mapping);
  bool has_left_pointer(const Record& record);

  const std::shared_ptr<Client> client_;
  const Target target_;
  const std::uint64_t size_;
  const unsigned access_;
  std::atomic<bool> sealed_ = false;
  Signal signal_;
  std::shared_ptr<Claim> claim_;

  std::mutex follow_mutex_;  // before mutex_; so that older memory never replaces newer
  bool followed_ = false;

  QuickMutex bounce_mutex_;
  std::unique_ptr<MappedBuffer> bounce_;

  QuickMutex mutex_;
  Binding binding_;
  bool bound_ = true;
  bool repairing_ = false;
  std::size_t in_flight_ = 0;
  std::size_t unconcluded_ = 0;
  std::shared_ptr<Region> self_;  // while there are any
  Ops failed_;                    // to be sent again
  Ops waiting_;                   // started while it was unbound
  Pool<Op> pool_{1024};
  History history_;
  Time renewed_ = Clock::now();  // of a draft
  Mapping pointer_;
  std::uint64_t placement_ = 0;  // of the memory behind it
};

}  // namespace libzap::region
