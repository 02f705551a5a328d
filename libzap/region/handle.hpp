#pragma once

#include "libzap/region/shards.hpp"
#include "libzap/region/transfer.hpp"
#include "libzap/region/versioned.hpp"

struct zap_region {};

namespace libzap::region {

// What the application holds: a raw region, which may be sharded, a versioned one, or a hold or a
// draft of one. The last two are read and written as a raw region is. Each function throws Failure
// for a kind of handle that it does not suit.
class Handle : public zap_region, Immovable {
 public:
  using Ptr = std::unique_ptr<Handle>;

  static Task<Ptr> open(Route route, Target target, unsigned access);
  explicit Handle(RemoteMemory::Ptr memory, std::shared_ptr<Shards> shards = nullptr);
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

  // The operations on the bytes. check() comes before start() of a batch.
  void check(zap_op_kind kind, const Ranges& ranges, Map* map) const;
  void start(const Operation& operation) const {
    if (shards_) [[unlikely]] {
      shards_->start(operation);
    } else {
      bytes().start(operation);
    }
  }
  [[nodiscard]] Task<> transfer(zap_op_kind kind, const Ranges& ranges) const {
    return shards_ ? shards_->transfer(kind, ranges) : region::transfer(bytes(), kind, ranges);
  }
  [[nodiscard]] Task<std::uint64_t> atomic(std::uint64_t offset, const zap_atomic& atomic) const {
    return shards_ ? shards_->atomic(offset, atomic) : atomic_on(bytes(), offset, atomic);
  }

  // bytes() is the first shard of a sharded region, and bytes_or_null() is then null.
  [[nodiscard]] RemoteMemory& bytes() const;
  [[nodiscard]] RemoteMemory* bytes_or_null() const { return all_bytes_; }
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
  std::shared_ptr<Shards> shards_;
  RemoteMemory* all_bytes_ = memory_.get();  // unless those are a head or one shard
  std::atomic<Handle*> successor_ = nullptr;

  AsyncMutex listing_;
  std::optional<HashList> list_;  // of the claim's version; it is set once, under listing_
};

}  // namespace libzap::region
