#pragma once

#include "libzap/region/claim.hpp"

namespace libzap::region {

// The whole values of a versioned region. Its calls block.
class Versioned : Immovable {
 public:
  explicit Versioned(std::shared_ptr<Region> head)
      : head_(std::move(head)), history_(std::make_shared<VersionHistory>(head_->target().name)) {}

  Version version();

  // It sets `found` before it refuses a buffer that is too small.
  void load(MutableBytes into, Version& found);
  Version store(Bytes value, std::uint64_t expected);

  // Nothing if the generation is still `seen` at the deadline.
  std::optional<Version> watch(std::uint64_t seen, Time deadline);
  Version pull();
  void sync();

  Claim hold();
  Claim draft(std::uint64_t expected) { return Claim::draft(head_, at(expected), history_); }

  [[nodiscard]] const std::shared_ptr<Region>& head() const { return head_; }

 private:
  std::shared_ptr<Region> slot(std::uint64_t id, unsigned access);
  void forget(std::uint64_t id);
  bool fetch(const Version& version, MutableBytes into);
  [[nodiscard]] Record stat() const;
  Version checked(const VersionHistory::Known& before, const Version& version);
  WaitRequest at(std::uint64_t generation);

  const std::shared_ptr<Region> head_;
  const std::shared_ptr<VersionHistory> history_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Region>> slots_;  // the last that were opened, to keep their keys
};

}  // namespace libzap::region
