#pragma once

#include "libzap/region/claim.hpp"
#include "libzap/region/copy.hpp"
#include "libzap/region/scattered_value.hpp"

namespace libzap::region {

// The whole values of a versioned region. A handle and its drafts share it, from any thread.
class Versioned : Immovable {
 public:
  // `head` is the memory that describes the current version.
  explicit Versioned(RemoteMemory::Ptr head)
      : head_(std::move(head)), history_(head_->target().name) {}

  Task<Version> peek();

  // Sets `found` even if it then refuses a copy that does not fit.
  Task<> refresh(Copy& copy, Version& found);
  Task<Version> store(ScatteredValue value, std::uint64_t expected);

  // Returns nothing if the generation is still `seen` at the deadline.
  Task<std::optional<Version>> watch(std::uint64_t seen, Time deadline);
  Task<Version> pull();
  Task<> sync();

  // protocol.hpp explains a hold that yields, and a lazy draft.
  Task<Claim::Ptr> hold(bool yields = false);
  Task<Claim::Ptr> draft(std::uint64_t expected, bool lazy = false);
  Task<Version> commit(Claim& draft, std::uint64_t length, const BlockSet& written) {
    return draft.commit(length, written, history_);
  }

  // The list of the version that a claim holds, or that a draft started as. It may be empty.
  Task<HashList> list_of(const Claim& claim);

 private:
  enum class Try : std::uint8_t { kDone, kOvertaken, kNeedsHold };

  // Until its end, the member with that term is sure to be the primary of a replicated region.
  struct ReadLease {
    std::uint64_t term = 0;
    LeaseClock::time_point end;
  };

  [[nodiscard]] Client& client() const { return head_->client(); }
  [[nodiscard]] Route& route() const { return head_->route(); }
  [[nodiscard]] const std::string& name() const { return head_->target().name; }
  Task<RemoteMemory::Ptr> open_slot(std::uint64_t id, unsigned access);
  RemoteMemory::Ptr find_slot(std::uint64_t id, unsigned access);
  void forget_slot(std::uint64_t id);
  Task<Try> try_refresh(Copy& copy, const Version& version, Claim* held);
  Task<BlockSet> write_changes(const Claim& draft, const ScatteredValue& value,
                               const HashList& hashes);
  Task<Description> stat();  // which also renews the lease
  bool is_under_lease(const Version& head);
  Task<> check_history(const VersionHistory::Known& before, const Version& version);
  WaitRequest wait_request(std::uint64_t generation, std::chrono::milliseconds time);

  const RemoteMemory::Ptr head_;
  VersionHistory history_;
  std::mutex mutex_;
  std::vector<RemoteMemory::Ptr> slots_;  // the last that were opened, to keep their keys
  ReadLease lease_;
};

}  // namespace libzap::region
