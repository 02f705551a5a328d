#pragma once

#include <set>

#include "daemon/store/plan.hpp"
#include "daemon/store/segment.hpp"
#include "daemon/store/waiters.hpp"

namespace libzap::daemon {

// The memory of a versioned region: a *head* that describes the current version, and *slots*.
//
// One writer at a time fills a slot that is neither current nor held. Two slots are always
// reserved, and more are made while readers hold old versions. A peer's slot that does not end in a
// commit is retired, so nothing that the peer does later can reach another version.
class Versions : public std::enable_shared_from_this<Versions>, Immovable {
 public:
  using Slot = std::shared_ptr<Segment>;
  using Version = region::Version;

  struct Means {
    cli::MainLoop& loop;
    Workers& workers;
    Usage& usage;
    const Config::Limits& limits;
  };

  struct Claim {
    std::uint64_t token = 0;
    Slot slot{};
  };

  // A writer's place in the queue.
  struct Turn {
    std::function<void(const Outcome&, const Claim&)> granted;
    std::function<bool()> is_wanted{};
    region::WaitRequest expected{{}, region::kAny};
    // How long a peer may stall while another waits. The daemon's own writers have none.
    std::optional<std::chrono::milliseconds> lease{};
    Clock::time_point came = Clock::now();
  };

  // versions_memory.cpp. Its two slots are already counted in the usage.
  Versions(const Means& means, std::string name, std::uint64_t size);

  // These two block, and come before any other use. `load` fills the first slot.
  void allocate();
  void restore(const Checkpoint& head, const std::function<void(MutableBytes)>& load);

  // From now on, it reserves its generations there. Throws Failure.
  void persist_in(const StateFolder& folder);

  // For later versions. Throws Failure at the limit.
  void resize(std::uint64_t size);

  // Each ends every claim. The first changes all memory that a peer has had for fresh.
  void move(const Done& done);
  void close(const Done& done);

  // For a stop: nothing more is committed.
  void freeze();

  // The slot of that claim is freed once it is neither current nor claimed.
  void never_reuse(std::uint64_t token);

  [[nodiscard]] std::uint64_t charge() const { return charge_; }
  [[nodiscard]] const Segment& head() const { return *head_; }
  [[nodiscard]] Slot slot(std::uint64_t id) const;  // or null

  // versions.cpp
  [[nodiscard]] const Version& version() const { return version_; }
  [[nodiscard]] const Generations& generations() const { return generations_; }
  void set_stale(bool stale);
  Waiters& watchers() { return watchers_; }

  Claim hold();
  void queue(Turn turn);
  [[nodiscard]] bool is_claimed(std::uint64_t token) const { return claims_.contains(token); }
  [[nodiscard]] std::uint64_t writer_of(std::uint64_t slot) const;  // its token, or 0
  void renew();
  void release(std::uint64_t token);

  // It takes the length, time and flags. With `check`, it fails unless the checksum matches too.
  void commit(std::uint64_t token, const Version& proposed, bool check, const Done& done,
              const Generations::Number& at_source = {});

  // For a mirror: a turn, a copy and a commit. `value` must last as long as `done` does.
  void put(Bytes value, const Version& proposed, std::uint64_t series, const Done& done);

 private:
  static constexpr std::size_t kLongestHere = 128 * kKiB;  // more is left to a worker

  struct Lease {
    std::uint64_t token;
    std::optional<std::chrono::milliseconds> length;  // nothing if it cannot lapse
    bool of_peer;
    Clock::time_point renewed = Clock::now();
  };

  // versions.cpp
  void end_lease(bool retiring);
  void advance();
  bool serve(Turn& turn);
  void number(std::uint64_t token, const Version& version, const Generations::Number& at_source,
              const Done& done);
  void adopt(std::uint64_t token, const Version& version, const Generations::Number& chosen);
  void show();

  // versions_memory.cpp
  [[nodiscard]] bool is_free(const Slot& slot) const;
  [[nodiscard]] bool is_reusable(const Slot& slot) const;
  [[nodiscard]] Slot spare() const;
  void recharge(std::uint64_t size, std::uint64_t coming);
  void add_slot();
  void retire(const Slot& slot);
  void discard(std::vector<Slot> memory, const Done& done);
  void tidy(bool surplus_too);
  void end_claims();

  const Means means_;
  const std::string name_;
  std::uint64_t size_;
  std::uint64_t charge_;

  Version version_;
  Generations generations_;
  const StateFolder* folder_ = nullptr;
  Slot head_;
  Slot current_;
  std::vector<Slot> slots_;
  std::set<std::uint64_t> not_reused_;  // of those, by id
  std::uint64_t coming_ = 0;            // the size of the one that is being allocated

  std::map<std::uint64_t, Slot> claims_;  // by token
  std::optional<Lease> lease_;
  std::deque<Turn> turns_;
  bool paused_ = false;
  bool closed_ = false;

  Waiters watchers_;
  cli::MainLoop::Timer advance_timer_;
  cli::MainLoop::Timer tidy_timer_;
};

}  // namespace libzap::daemon
