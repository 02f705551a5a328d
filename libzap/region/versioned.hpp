#pragma once

#include "libzap/region/claim.hpp"
#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// The whole values of a versioned region. A handle and its drafts share it, from any thread.
class Versioned : Immovable {
 public:
  // `head` is the memory that describes the current version.
  explicit Versioned(RemoteMemory::Ptr head)
      : head_(std::move(head)), history_(head_->target().name) {}

  Task<Version> peek();

  // Sets `found` even if it then refuses a buffer that is too small.
  Task<> load(MutableBytes into, Version& found);
  Task<Version> store(Bytes value, std::uint64_t expected);

  // Returns nothing if the generation is still `seen` at the deadline.
  Task<std::optional<Version>> watch(std::uint64_t seen, Time deadline);
  Task<Version> pull();
  Task<> sync();

  Task<Claim::Ptr> hold();
  Task<Claim::Ptr> draft(std::uint64_t expected);
  Task<Version> commit(Claim& draft, std::uint64_t length) {
    return draft.commit(length, history_);
  }

 private:
  [[nodiscard]] Client& client() const { return head_->client(); }
  [[nodiscard]] const std::string& name() const { return head_->target().name; }
  Task<RemoteMemory::Ptr> open_slot(std::uint64_t id, unsigned access);
  RemoteMemory::Ptr find_slot(std::uint64_t id, unsigned access);
  void forget_slot(std::uint64_t id);
  Task<bool> fetch(const Version& version, MutableBytes into);
  Task<Description> stat();
  Task<> check_history(const VersionHistory::Known& before, const Version& version);
  std::string wait_request(std::uint64_t generation, std::chrono::milliseconds time);

  const RemoteMemory::Ptr head_;
  VersionHistory history_;
  std::mutex mutex_;
  std::vector<RemoteMemory::Ptr> slots_;  // the last that were opened, to keep their keys
};

}  // namespace libzap::region
