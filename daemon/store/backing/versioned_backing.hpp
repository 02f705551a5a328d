#pragma once

#include "daemon/store/backing/generations.hpp"
#include "daemon/store/backing/slot_pool.hpp"
#include "daemon/store/backing/source.hpp"
#include "support/async/async_mutex.hpp"

namespace libzap::daemon {

// The memory of a versioned region: a *head* that describes the current version, and slots.
//
// A *claim* keeps a slot for whoever has its token. It is a *hold* of the version that was current,
// or the one *draft*, which its writer fills and commits. A peer's draft that does not end in a
// commit has its slot retired.
class VersionedBacking final : public Backing {
 public:
  using Version = region::Version;

  struct Claim {
    std::uint64_t token = 0;
    SlotPtr slot{};
  };

  struct DraftRequest {
    std::function<bool()> is_wanted;  // whether the writer is still waiting
    region::WaitRequest expected{{}, region::kAny};
    // How long a peer may stall while another writer waits. The daemon's own writers have no limit.
    std::optional<std::chrono::milliseconds> lease{};
    bool lazy = false;  // as in region::DraftRequest
  };

  // A version as it is, or as a commit would make it.
  struct Proposal {
    SlotPtr slot{};
    Version version{};
    GenerationsRecord generations{};
    std::uint64_t size = 0;  // of the region
  };

  struct Commit {
    Version version;                    // gives the length, the time and the flags
    region::BlockSet written{};         // the other blocks are those of the current version
    bool check_checksum = false;        // the commit lapses unless the slot matches that checksum
    Generations::Number at_source{};    // of a mirrored version
    std::uint64_t clock_offset_ms = 0;  // as in Checkpoint

    // A replica takes the version as it is, with its primary's generations.
    const GenerationsRecord* of_primary = nullptr;

    // This comes last before the version is current, and prevents that by throwing.
    std::function<Task<>(const Proposal&)> confirm{};
  };

  static std::uint64_t initial_charge(std::uint64_t size) { return SlotPool::least_charge(size); }
  VersionedBacking(const BackingContext& context, const region::Spec& spec);

  void allocate() override;
  void restore(const Checkpoint& header, const Load& load) override;
  void persist_in(const StateFolder& folder) override;
  void hand_over(BackingRecord& record, HandoverWriter& handover) const override;
  void take_over(const BackingRecord& record, const StateFolder* folder) override;
  bool try_to_pack() override;
  [[nodiscard]] std::uint64_t size() const override { return slots_.slot_size(); }
  [[nodiscard]] std::uint64_t charge() const override { return slots_.charge(); }
  [[nodiscard]] bool has_content() const override { return version_.generation != 0; }
  void describe(region::Description& description) const override;
  [[nodiscard]] zap_map_t map_for(const region::Target& target, unsigned access,
                                  const HasClaim& has_claim) override;
  void renew_maps() override;
  std::unique_ptr<Snapshot> snapshot(Checkpoint& header, Checkpointing when) override;
  Task<> move() override;
  Task<> resize(std::uint64_t size) override;
  void rename(const std::string& name) override;
  void check_not_collected(std::string_view action) const override;
  Task<> close() override;

  [[nodiscard]] const Version& version() const { return version_; }
  [[nodiscard]] const region::HashList& hashes() const {
    return current_->hashes();
  }  // during a claim
  void set_clock_offset(std::uint64_t offset_ms) { clock_offset_ms_ = offset_ms; }

  // For replication. current() needs a claim. A term is as in Version, and its change wakes those
  // who watch or wait for a draft.
  [[nodiscard]] Proposal current() const {
    return {current_, version_, generations_.hand_over(), size()};
  }
  void follow(const GenerationsRecord& of_primary) { generations_.follow(of_primary); }
  void set_term(std::uint64_t term);
  void take_back_draft();

  // Gives the version of a staged region the generation and the time that it had elsewhere.
  // A persistent region then skips the numbers that its original may have used since.
  void relabel(const Version& version);
  Task<> prepare_to_serve() override;

  // Sets the size for later versions. Throws Failure at the memory limit.
  void set_slot_size(std::uint64_t size);

  // The version is marked stale whenever the source has a cause for that.
  [[nodiscard]] const Source& source() const { return source_; }
  void set_source(Source source);
  void set_stale_cause(const std::string& cause);
  void set_route(std::vector<region::Hop> route) { source_.route = std::move(route); }

  // Waits until the next commit, or until the deadline.
  Task<> watch(Time deadline);

  Claim hold(bool yields = false);                           // as in region::HoldRequest
  Task<Claim> draft(const DraftRequest& request);            // writers get their turns in order
  Task<> commit(std::uint64_t token, const Commit& commit);  // which ends the claim in any case
  void release(std::uint64_t token);
  [[nodiscard]] bool is_claimed(std::uint64_t token) const { return claims_.contains(token); }

  // A writer that shows progress renews its lease.
  [[nodiscard]] std::uint64_t writer_of(std::uint64_t slot) const;  // its token, or 0
  void renew();

  // An *orphan* is a claim whose client has no connection. After a short grace it is taken back
  // for any writer that needs its turn or its memory. `mapped` says that the client may still have
  // the slot mapped.
  void orphan(std::uint64_t token, bool mapped);
  void adopt(std::uint64_t token);

 private:
  struct ClaimState {
    SlotPtr slot;
    Time reclaimable_at = kNever;  // of an orphan
    bool yields = false;
  };

  struct Lease {
    std::uint64_t token;
    std::optional<std::chrono::milliseconds> length;  // nothing for the daemon's own writers
    Time renewed = Clock::now();
    bool committing = false;
  };

  [[nodiscard]] bool is_in_use(const SlotPtr& slot) const;
  void write_head();
  void unpack();
  void note_use();
  [[nodiscard]] SegmentPtr new_head(Segment::For purpose, std::uint64_t id) const;
  void check_open() const;
  void check_expected(const region::WaitRequest& expected) const;
  [[nodiscard]] Time lease_expiry() const;
  void end_lease();
  void end_claims();
  Time take_back_holds();
  Task<bool> prepare(const Claim& claim, const DraftRequest& request);
  Task<Time> make_room(Time give_up_at);
  Task<> grow();
  static Task<> grow_in_background(std::shared_ptr<Backing> owner, VersionedBacking& self);
  void on_claims_changed();
  Task<> run_short_or_on_worker(std::size_t bytes, std::function<void()> work) const;
  Task<Generations::Number> reserve_number(std::uint64_t token, const Commit& commit);
  void make_current(std::uint64_t token, const Version& version);

  const BackingContext& context_;
  std::string name_;
  const StateFolder* folder_ = nullptr;
  SlotPool slots_;
  SegmentPtr head_;  // null while the region is packed, as is current_
  SlotPtr current_;
  PackedPtr packed_;                               // null for an empty value
  std::uint64_t placement_ = region::random_id();  // the id of the last head
  Version version_;
  std::uint64_t term_ = 0;
  std::uint64_t clock_offset_ms_ = 0;
  Generations generations_;
  Source source_;

  std::map<std::uint64_t, ClaimState> claims_;  // by token
  std::optional<Lease> lease_;                  // of the draft
  bool paused_ = false;                         // during a move, and from the last checkpoint on
  bool closed_ = false;

  AsyncMutex writer_queue_;  // the writer at its front waits for changed_
  Event changed_;
  Event committed_;
  std::unique_ptr<cli::MainLoop::Timer> surplus_timer_;  // while there is a surplus
};

}  // namespace libzap::daemon
