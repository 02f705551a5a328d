#pragma once

#include <algorithm>

#include "protocol/protocol.hpp"

namespace libzap::region {

// Tells when a restart of the daemon may have undone writes that a handle had seen complete.
// Without it, a reconnection would let a later sync vouch for them.
class History {
 public:
  void note_write() { ++writes_; }
  [[nodiscard]] std::uint64_t writes() const { return writes_; }
  void note_sync(std::uint64_t writes_before) { synced_ = std::max(synced_, writes_before); }

  void note(const Record& record) {
    if (record.epoch != epoch_ && synced_ < writes_ &&
        std::ranges::count(record.intact, epoch_) == 0) {
      lost_ = true;
    }
    epoch_ = record.epoch;
  }

  // Throws Failure, once for each loss.
  void check(const std::string& name) {
    if (lost_) {
      lost_ = false;
      synced_ = writes_;
      throw Failure(ZAP_ERR_FLUSH,
                    "the daemon was restarted, and may have lost what was written to '{}' since "
                    "its last sync; write that again",
                    name);
    }
  }

 private:
  std::uint64_t epoch_ = 0;
  std::uint64_t writes_ = 0;
  std::uint64_t synced_ = 0;
  bool lost_ = false;
};

}  // namespace libzap::region
