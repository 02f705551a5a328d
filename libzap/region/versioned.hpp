#pragma once

#include "libzap/region/claim.hpp"

namespace libzap::region {

// The whole values of a versioned region. Its calls block.
class Versioned : Immovable {
 public:
  explicit Versioned(std::shared_ptr<Region> head) : head_(std::move(head)) {}

  Version version();

  // It sets `found` before it refuses a buffer that is too small.
  void load(MutableBytes into, Version& found);
  Version store(Bytes value, std::uint64_t expected);

  // Nothing if the generation is still `seen` at the deadline.
  std::optional<Version> watch(std::uint64_t seen, Time deadline);
  Version pull();

  Claim hold();
  Claim draft(std::uint64_t expected) { return Claim::draft(head_, at(expected)); }

  [[nodiscard]] const std::shared_ptr<Region>& head() const { return head_; }

 private:
  std::shared_ptr<Region> slot(std::uint64_t id, unsigned access);
  void forget(std::uint64_t id);
  bool fetch(const Version& version, MutableBytes into);
  Version newest();
  Version checked(const Version& newest_before, const Version& version);
  Waiting at(std::uint64_t generation);

  const std::shared_ptr<Region> head_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Region>>
      slots_;       // the last that were opened, so as to keep their keys
  Version newest_;  // that this handle has seen
};

}  // namespace libzap::region
