#include "libzap/region/version_history.hpp"

namespace libzap::region {
namespace {

bool is_lost(const Version& earlier, const Version& now, const Description* description) {
  return earlier.generation != 0 &&
         (now.generation < earlier.generation ||
          (now.generation == earlier.generation && now.time_ms != earlier.time_ms) ||
          (description != nullptr && !description->includes({earlier.branch, earlier.generation})));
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

void VersionHistory::check_read(const Known& before, const Version& version,
                                const Description* description) {
  const bool lost = is_lost(before.seen, version, description);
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

void VersionHistory::check_write(const Known& before, const Description& description) {
  if (!is_lost(before.committed, description.version, &description)) {
    check_read(before, description.version, &description);
    return;
  }
  const std::lock_guard lock(mutex_);
  known_ = {description.version, {}};
  throw Failure(ZAP_ERR_FLUSH,
                "the daemon has gone back to a checkpoint, and may have lost what was written to "
                "'{}' up to generation {}; write that again",
                name_, before.committed.generation);
}

}  // namespace libzap::region
