#pragma once

#include <mutex>

#include "protocol/protocol.hpp"

namespace libzap::region {

// Tells a handle of a versioned region when a version that it has seen or committed is no longer
// part of the region's history. The handle and its drafts share it, from any thread.
class VersionHistory {
 public:
  // Other threads may learn of later versions during a call, so its answer is judged by what was
  // known before it.
  struct Known {
    Version seen;
    Version committed;
  };

  explicit VersionHistory(std::string name) : name_(std::move(name)) {}

  Known known();
  void note_commit(const Version& version);

  // Whether it takes the daemon's description to judge that version.
  static bool needs_record(const Known& before, const Version& version);

  // Each notes the version, and throws Failure once for each loss.
  void check_read(const Known& before, const Version& version, const Description* description);
  void check_write(const Known& before, const Description& description);

 private:
  const std::string name_;
  std::mutex mutex_;
  Known known_;
};

}  // namespace libzap::region
