#include "libzap/region/handle.hpp"

namespace libzap::region {

Task<Handle::Ptr> Handle::open(Route route, Target target, unsigned access) {
  if (access == 0 || (access & ~kAllAccess) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the access must be ZAP_ACCESS_READ or ZAP_ACCESS_WRITE");
  }
  RemoteMemory::Ptr memory = co_await RemoteMemory::open(route, target, access | ZAP_ACCESS_READ);
  std::shared_ptr<Shards> shards;
  if (memory->shards() > 1) {
    shards = co_await Shards::open(memory);
  }
  co_return std::make_unique<Handle>(std::move(memory), std::move(shards));
}

Handle::Handle(RemoteMemory::Ptr memory, std::shared_ptr<Shards> shards)
    : memory_(std::move(memory)), shards_(std::move(shards)) {
  if ((memory_->region_flags() & ZAP_REGION_VERSIONED) != 0) {
    versioned_ = std::make_shared<Versioned>(memory_);
  }
  if (versioned_ || shards_) {
    all_bytes_ = nullptr;
  }
}

Handle::Handle(RemoteMemory::Ptr slot, Claim::Ptr claim, std::shared_ptr<Versioned> region)
    : memory_(std::move(slot)), versioned_(std::move(region)), claim_(std::move(claim)) {
  memory_->keep(claim_);
}

Handle& Handle::successor() {
  if (claim_) {
    client().check_own_process();
  }
  Handle* last = this;
  while (last->client().is_inherited()) {
    Handle* next = last->successor_;
    if (next == nullptr) {
      Client& own = client().here();
      auto made = std::make_unique<Handle>(std::make_shared<RemoteMemory>(own, *memory_),
                                           shards_ ? shards_->successor(own) : nullptr);
      if (last->successor_.compare_exchange_strong(next, made.get())) {
        next = made.release();
      }
    }
    last = next;
  }
  return *last;
}

void Handle::close(Handle* handle) {
  while (handle != nullptr && handle->client().is_inherited()) {
    handle = handle->successor_;
  }
  delete handle;
}

void Handle::check(zap_op_kind kind, const Ranges& ranges, Map* map) const {
  if (shards_) {
    shards_->check(kind, ranges, map);
  } else {
    bytes().check(kind, ranges, map);
  }
}

Task<void*> Handle::map() {
  if (shards_) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' has shards, and so cannot be mapped", target().name);
  }
  if (claim_) {
    claim_->note_mapping();
  }
  return bytes().map();
}

// The result has the pages of the value, and not the rest of the slot.
Task<Mapping> Handle::map_privately() {
  if (!is_hold()) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle is not a hold");
  }
  memory_->check(Operation());
  claim_->note_mapping();
  Mapping mapping;
  const OpenRequest request{memory_->target(), ZAP_ACCESS_READ};
  const Client::UseConnection map_it = [&](const ConnectionPtr& connection) -> Task<> {
    const Opened opened = co_await connection->open(request);
    mapping = connection->endpoint().connection().map_privately(*opened.map);
    if (mapping.data() == nullptr && !connection->is_up()) {
      co_await connection->close();
      throw connection->cause();
    }
  };
  co_await memory_->route().with_connection(map_it);
  if (mapping.data() == nullptr) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' cannot be mapped over {}; that needs shm",
                  memory_->target().name, memory_->member().address());
  }
  mapping.shrink(size());
  co_return mapping;
}

Task<> Handle::refresh(Copy& copy, Version& found) {
  memory_->check(Operation());
  found = claim_->description().version;
  if (copy.has(found)) {
    co_return;
  }
  copy.check_fit(found.length, memory_->target().name);
  const HashList* hashes = co_await list();
  co_await copy.plan(found, *hashes, client());
  co_await copy.fetch(*memory_);
  if (!copy.confirm(found)) {
    throw wrong_checksum(memory_->target().name, found);
  }
}

std::uint64_t Handle::size() const { return claim_ ? memory_->size() : memory_->region_size(); }

Task<> Handle::sync() const {
  if (is_whole_versioned()) {
    co_await versioned_->sync();
  } else {
    co_await memory_->sync();
  }
}

RemoteMemory& Handle::bytes() const {
  if (is_whole_versioned()) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' is versioned, and so is read and written only whole",
                  memory_->target().name);
  }
  return *memory_;
}

const std::shared_ptr<Versioned>& Handle::versioned() const {
  if (!is_whole_versioned()) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' {}", memory_->target().name,
                  claim_ ? "needs its own handle for this call, and not a hold or a draft"
                         : "is not versioned");
  }
  return versioned_;
}

Task<Handle::Ptr> Handle::hold(Version& held) const {
  const Claim::Ptr claim = co_await versioned()->hold();
  held = claim->description().version;
  const RemoteMemory::Ptr slot =
      co_await RemoteMemory::open(memory_->route(), claim->target(), ZAP_ACCESS_READ, held.length);
  co_return std::make_unique<Handle>(slot, claim, versioned_);
}

Task<Handle::Ptr> Handle::draft(std::uint64_t expected) const {
  const Claim::Ptr claim = co_await versioned()->draft(expected);
  const RemoteMemory::Ptr slot =
      co_await RemoteMemory::open(memory_->route(), claim->target(), kAllAccess, claim->capacity());
  slot->track_writes();
  co_return std::make_unique<Handle>(slot, claim, versioned_);
}

// Returns the claim, on whose slot no operation is under way or can start any more.
Claim& Handle::seal_claim(ClaimKind kind) {
  const bool draft = kind == ClaimKind::kDraft;
  if (!claim_ || memory_->is_writable() != draft) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle is not a {}", draft ? "draft" : "hold");
  }
  if (!memory_->is_idle()) {
    throw Failure(ZAP_ERR_BUSY, "some of its operations have not completed");
  }
  memory_->seal();
  return *claim_;
}

Task<> Handle::release() { co_await seal_claim(ClaimKind::kHold).release(); }

Task<Version> Handle::commit(std::uint64_t length) {
  if (length > size()) {
    throw too_long(bytes().target().name, length, size());
  }
  Claim& draft = seal_claim(ClaimKind::kDraft);
  const BlockSet written = memory_->written()->as_set();
  co_return co_await versioned_->commit(draft, length, written);
}

Task<const HashList*> Handle::list() {
  const AsyncMutex::Guard one_at_a_time = co_await listing_.acquire();
  if (!list_) {
    list_ = co_await versioned_->list_of(*claim_);
  }
  co_return &*list_;
}

Task<std::vector<zap_range>> Handle::diff(std::uint64_t offset, Bytes bytes) {
  if (!claim_) {
    throw Failure(ZAP_ERR_PARAMETER, "this handle is not a hold or a draft");
  }
  const Ranges whole(offset, bytes);
  memory_->check(ZAP_OP_READ, whole, nullptr);
  const HashList* hashes = co_await list();
  const std::uint64_t length = claim_->description().version.length;
  const WrittenBlocks* written = memory_->written();
  std::vector<zap_range> ranges;
  for_each_block(whole[0], [&](const zap_range& part) {
    const std::uint64_t block = part.offset / kBlockSize;
    const bool comparable = block < hashes->size() && part.offset % kBlockSize == 0 &&
                            part.len == length_of_block(length, block) &&
                            (written == nullptr || !written->contains(block));
    if (!comparable || (*hashes)[block] != hash_of(bytes_at(part.buf, part.len))) {
      append_range(ranges, part);
    }
    memory_->note_progress();
  });
  co_return ranges;
}

}  // namespace libzap::region
