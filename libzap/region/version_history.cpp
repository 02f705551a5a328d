#include "libzap/region/version_history.hpp"

namespace libzap::region {
namespace {

bool is_lost(const Version& earlier, const Version& now, const Record* record) {
  return earlier.generation != 0 &&
         (now.generation < earlier.generation ||
          (now.generation == earlier.generation && now.time_ms != earlier.time_ms) ||
          (record != nullptr && !record->includes({earlier.branch, earlier.generation})));
}

}  // namespace

VersionHistory::Known VersionHistory::known() {
  const std::lock_guard lock(mutex_);
  return known_;
}

void VersionHistory::note_commit(const Version& version) {
  const std::lock_guard lock(mutex_);
  for (Version* newest : {&known_.seen, &known_.committed}) {
    if (version.generation > newest->generation) {
      *newest = version;
    }
  }
}

bool VersionHistory::needs_record(const Known& before, const Version& version) {
  return before.seen.generation != 0 && version.branch != before.seen.branch;
}

void VersionHistory::check_read(const Known& before, const Version& version, const Record* record) {
  const bool lost = is_lost(before.seen, version, record);
  const std::lock_guard lock(mutex_);
  if (lost || version.generation > known_.seen.generation) {
    known_.seen = version;
  }
  if (lost) {
    throw Failure(ZAP_ERR_FLUSH,
                  "the daemon has lost generation {} of '{}', which is {} generation {}",
                  before.seen.generation, name_,
                  version.generation < before.seen.generation ? "back at" : "now another value, of",
                  version.generation);
  }
}

void VersionHistory::check_write(const Known& before, const Record& record) {
  if (!is_lost(before.committed, record.version, &record)) {
    check_read(before, record.version, &record);
    return;
  }
  const std::lock_guard lock(mutex_);
  known_ = {record.version, {}};
  throw Failure(ZAP_ERR_FLUSH,
                "the daemon has gone back to a checkpoint, and may have lost what was written to "
                "'{}' up to generation {}; write that again",
                name_, before.committed.generation);
}

}  // namespace libzap::region
