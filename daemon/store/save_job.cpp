#include "daemon/store/save_job.hpp"

namespace libzap::daemon {

void SaveJob::run(Snapshot& snapshot) {
  const Bytes live = snapshot.bytes();
  const region::HashList hashes = snapshot.hashes();
  if (saved && !folder.still_has(*saved)) {
    saved.reset();
  }
  if (saved && saved->format == 1) {  // a mere note is no reason to shut out the earlier release
    saved->header.was_declared = header.was_declared;
  }
  try {
    if (!saved || saved->hashes != hashes || !saved->header.says_the_same_as(header)) {
      write(live, hashes);
    } else {
      folder.sync(*saved);
    }
  } catch (const Failure& failure) {
    if (!is_last || !lacks_only_the_source(hashes)) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION, "the checkpoint of '{}' failed: {}", header.spec.name,
                    failure.what());
    }
  }
  if (snapshot.last_reservation) {  // if this fails, the next run only skips some numbers
    outcome_of([&, wanted = *snapshot.last_reservation] {
      folder.save_reservation(header.spec.name, wanted);
    });
  }
}

// A file may grow to 1.75 times what a new one needs, so the two together stay under three times.
void SaveJob::write(Bytes live, const region::HashList& hashes) {
  const region::BlockSet all = blocks_that_differ(hashes, hashes_of_zeros(live.size()));
  if (saved && saved->header.spec.size == header.spec.size && folder.may_append(*saved)) {
    const region::BlockSet changed = blocks_that_differ(hashes, saved->hashes);
    const std::uint64_t before = saved->end;
    if (before + size_of(changed, live.size()) <= size_of(all, live.size()) / 4 * 7) {
      folder.append(*saved, header, live, changed);
      written = saved->end - before;
      return;
    }
  }
  written = saved.emplace(folder.replace(header, live, all)).end;
}

// That is no reason to hold up a stop.
bool SaveJob::lacks_only_the_source(const region::HashList& hashes) const {
  if (!saved || !folder.still_has(*saved) || saved->hashes != hashes) {
    return false;
  }
  Checkpoint without_source = header;
  without_source.source = saved->header.source;
  return saved->header.says_the_same_as(without_source);
}

}  // namespace libzap::daemon
