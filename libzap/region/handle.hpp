#pragma once

#include "libzap/region/versioned.hpp"

struct zap_region {};

namespace libzap::region {

// What the application holds: a raw region, a versioned one, or a hold or a draft of one. The last
// two are read and written as a raw region is. Each function throws Failure for a kind of handle
// that it does not suit.
class Handle : public zap_region, Immovable {
 public:
  using Ptr = std::unique_ptr<Handle>;

  static Task<Ptr> open(Client& client, Target target, unsigned access);
  explicit Handle(RemoteMemory::Ptr memory);
  Handle(RemoteMemory::Ptr slot, Claim::Ptr claim, std::shared_ptr<Versioned> region);
  ~Handle() { memory_->unmap(); }

  // In the child of a fork, a handle has a successor as its client does, unless it is a hold or a
  // draft. close() leaves an inherited handle as it is, and so its pointer too.
  Handle& here() { return client().is_inherited() ? successor() : *this; }
  static void close(Handle* handle);

  [[nodiscard]] Client& client() const { return memory_->client(); }
  [[nodiscard]] const Target& target() const { return memory_->target(); }
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] std::uint64_t flags() const { return claim_ ? 0 : memory_->region_flags(); }
  Task<> sync() const;
  Task<void*> map();

  [[nodiscard]] RemoteMemory& bytes() const;
  [[nodiscard]] RemoteMemory* bytes_or_null() const {
    return is_whole_versioned() ? nullptr : memory_.get();
  }
  [[nodiscard]] const std::shared_ptr<Versioned>& versioned() const;

  Task<Ptr> hold(Version& held) const;
  [[nodiscard]] Task<Ptr> draft(std::uint64_t expected) const;
  Task<> release();
  Task<Version> commit(std::uint64_t length);

  [[nodiscard]] bool is_hold() const { return claim_ && !memory_->is_writable(); }

  // These two are for a hold.
  Task<Mapping> map_privately();
  Task<> refresh(Copy& copy, Version& found);

  // For a hold or a draft: the parts of `bytes` that may differ from its own at `offset`.
  Task<std::vector<zap_range>> diff(std::uint64_t offset, Bytes bytes);

 private:
  enum class ClaimKind : bool { kHold, kDraft };

  [[nodiscard]] bool is_whole_versioned() const { return versioned_ && !claim_; }
  [[gnu::noinline]] Handle& successor();
  Claim& seal_claim(ClaimKind kind);
  Task<const HashList*> list();

  RemoteMemory::Ptr memory_;  // of a versioned region, its head
  std::shared_ptr<Versioned> versioned_;
  Claim::Ptr claim_;
  std::atomic<Handle*> successor_ = nullptr;

  AsyncMutex listing_;
  std::optional<HashList> list_;  // of the claim's version; it is set once, under listing_
};

}  // namespace libzap::region
