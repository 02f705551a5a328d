#include "daemon/store/alterations.hpp"

namespace libzap::daemon {
namespace {

// Writers may go on with a raw original.
Task<> fill_copy(Workers& workers, Region& original, Region& copy) {
  Checkpoint found = original.header();
  const std::unique_ptr<Snapshot> snapshot =
      original.backing().snapshot(found, Backing::Checkpointing::kWhileServing);
  Checkpoint header = copy.header();
  header.version = found.version;
  header.version.branch = 0;
  header.clock_offset_ms = found.clock_offset_ms;
  const Backing::Load load = [&](MutableBytes into) {
    const Bytes content = snapshot->bytes();
    if (content.size() > into.size()) {
      throw Failure(ZAP_ERR_BUSY, "'{}' has just grown; try again", found.spec.name);
    }
    if ((header.spec.flags & ZAP_REGION_VERSIONED) == 0) {
      copy_words(reinterpret_cast<std::uint64_t*>(into.data()), content);
      return region::HashList();
    }
    copy_to(into.data(), content);
    return snapshot->hashes();
  };
  const auto fill = [&] { copy.backing().restore(header, load); };
  co_await workers.run(fill);
}

}  // namespace

Task<> resize_region(Checkpointer& checkpointer, RegionPtr region, std::uint64_t size,
                     std::function<void()> moved) {
  const AsyncMutex::Guard turn = co_await region->lock_maintenance();
  if (size != region->size()) {
    co_await region->resize(size);
    moved();
  }
  if (region->persists()) {
    const Outcome failure = co_await outcome_of(checkpointer.sync_in_turn(region));
    if (failure) {
      throw Failure(failure->status(), "'{}' has its new size, but {}", region->name(),
                    failure->what());
    }
  }
}

Task<> copy_region(Catalog& catalog, RegionPtr original, std::string name, std::string owner) {
  AsyncMutex::Guard turn = co_await original->lock_maintenance();
  const region::Spec spec{name, catalog.describe(*original, 0).size, original->flags(), {},
                          0,    original->header().spec.replicas};
  const RegionPtr copy = co_await catalog.prepare(spec, owner);
  const Outcome failure = co_await outcome_of(fill_copy(catalog.workers(), *original, *copy));
  turn.reset();
  if (failure) {
    co_await catalog.discard(copy);
    throw_if(failure);
  }
  co_await catalog.admit(copy);
}

}  // namespace libzap::daemon
