#pragma once

#include <zap/zap.h>

#include "daemon/runtime/scheduler.hpp"
#include "daemon/runtime/workers.hpp"
#include "daemon/store/backing/usage.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {

// What the catalog lends to every backing.
struct BackingContext {
  Scheduler& scheduler;
  Workers& workers;  // for allocations, copies and hashes
  Usage& usage;
  std::uint64_t epoch;  // names this run of the daemon
};

// A region's content, kept still enough for one checkpoint. It is made and destroyed on the main
// thread, and a worker calls its functions.
class Snapshot : Immovable {
 public:
  virtual ~Snapshot() = default;

  virtual Bytes bytes() = 0;
  virtual region::HashList hashes() = 0;  // of the bytes, which others may be writing
  virtual void after_save(const StateFolder& /*folder*/) {}
};

// The memory of one region, and all that depends on the region's kind. kinds.cpp lists the
// subclasses. It belongs to the main thread, except where a comment says otherwise.
//
// Only one of snapshot(), move() and close() is in use at a time.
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
                                          const HasClaim& has_claim) const = 0;

  // Begins a checkpoint, and fills in the backing's part of its header.
  virtual std::unique_ptr<Snapshot> snapshot(Checkpoint& header, Checkpointing when) = 0;

  // Puts the content into fresh memory, out of reach of the mappings that peers have had.
  virtual Task<> move() = 0;

  // check_removable() throws Failure if the region cannot be removed now. close() frees the memory.
  virtual void check_removable() const {}
  virtual Task<> close() = 0;
};

}  // namespace libzap::daemon
