#pragma once

#include <zap/zap.h>

#include "daemon/runtime/scheduler.hpp"
#include "daemon/runtime/workers.hpp"
#include "daemon/store/backing/packer.hpp"
#include "daemon/store/backing/segment.hpp"
#include "daemon/store/backing/usage.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {

// What the catalog lends to every backing.
struct BackingContext {
  Scheduler& scheduler;
  Workers& workers;  // for allocations, copies and hashes
  Usage& usage;
  Packer& packer;
  std::uint64_t epoch;  // names this run of the daemon
};

// A region's content, kept still enough for one checkpoint. It is made and destroyed on the main
// thread, and a worker calls its functions.
class Snapshot : Immovable {
 public:
  virtual ~Snapshot() = default;

  virtual Bytes bytes() = 0;
  virtual region::HashList hashes() = 0;  // of the bytes, which others may be writing

  // The checkpoint at a stop also gives back the generations that were reserved but not used.
  std::optional<Reservation> last_reservation;
};

// The snapshot of a packed region.
class PackedSnapshot : public Snapshot {
 public:
  explicit PackedSnapshot(PackedPtr content) : content_(std::move(content)) {}

  Bytes bytes() override { return content_->bytes(); }
  region::HashList hashes() override { return region::hashes_of(bytes()); }

 private:
  const PackedPtr content_;
};

// The memory of one region, and all that depends on the region's kind. kinds.cpp lists the
// subclasses. It belongs to the main thread, except where a comment says otherwise.
//
// Only one of snapshot(), move(), resize(), rename() and close() is in use at a time.
class Backing : public std::enable_shared_from_this<Backing>, Immovable {
 public:
  using Load = std::function<region::HashList(MutableBytes into)>;
  using HasClaim = std::function<bool(std::uint64_t token)>;
  enum class Checkpointing : bool { kWhileServing, kAtStop };

  virtual ~Backing() = default;

  // These two block, and come before any other use, so a worker may call them. restore() takes the
  // state from a checkpoint, whose bytes `load` reads.
  virtual void allocate() = 0;
  virtual void restore(const Checkpoint& header, const Load& load) = 0;

  // For a restart in place. take_over() comes in place of allocate(). It gets the folder only if
  // that is the one which the region has been persistent in. A rehearsal leaves the record empty.
  virtual void hand_over(BackingRecord& record, HandoverWriter& handover) const = 0;
  virtual void take_over(const BackingRecord& record, const StateFolder* folder) = 0;

  // For the Packer. It returns false if the memory is in use.
  virtual bool try_to_pack() = 0;

  // Tells the backing that its region is persistent from now on.
  virtual void persist_in(const StateFolder& /*folder*/) {}

  [[nodiscard]] virtual std::uint64_t size() const = 0;
  [[nodiscard]] virtual std::uint64_t charge() const = 0;  // as Usage counts it at present
  [[nodiscard]] virtual bool has_content() const = 0;

  // Whether all writers get the same memory, so that one's late write can overwrite another's.
  [[nodiscard]] virtual bool is_written_in_place() const { return false; }

  // Fills in what only the backing knows, such as the placement.
  virtual void describe(region::Description& description) const = 0;

  // The map to share with a client that opens `target`. Throws Failure if it may not have one.
  [[nodiscard]] virtual zap_map_t map_for(const region::Target& target, unsigned access,
                                          const HasClaim& has_claim) = 0;

  // A peer with a pointer relies on that map until note_unused(). If its connection ends, it has a
  // while to come back.
  virtual void note_pointer() {}
  virtual void note_lost_client() {}
  virtual void note_unused() {}

  // This comes before a new region's first checkpoint, and before it is listed.
  virtual Task<> prepare_to_serve() { co_return; }

  // Makes each peer open the region again.
  virtual void renew_maps() = 0;

  [[nodiscard]] zap_traffic traffic() const {
    return {std::atomic_ref(traffic_->read_bytes), std::atomic_ref(traffic_->written_bytes)};
  }

  // Begins a checkpoint, and fills in the backing's part of its header.
  virtual std::unique_ptr<Snapshot> snapshot(Checkpoint& header, Checkpointing when) = 0;

  // Puts the content into fresh memory, out of reach of the mappings that peers have had.
  virtual Task<> move() = 0;

  // Keeps the content, or throws Failure and changes nothing.
  virtual Task<> resize(std::uint64_t size) = 0;

  // The caller has moved the charge. Peers lose their maps, and a writer its draft.
  virtual void rename(const std::string& name) = 0;

  // Throws Failure while a feed fills the region. `action` is such as "removed".
  virtual void check_not_collected(std::string_view /*action*/) const {}

  // Frees the memory.
  virtual Task<> close() = 0;

 protected:
  [[nodiscard]] const TrafficPtr& traffic_counter() const { return traffic_; }

 private:
  const TrafficPtr traffic_ = std::make_shared<zap_traffic>();
};

}  // namespace libzap::daemon
