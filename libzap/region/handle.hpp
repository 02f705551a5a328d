#pragma once

#include "libzap/region/versioned.hpp"

struct zap_region {};

namespace libzap::region {

// What the application holds: a raw region, a versioned one, or a hold or a draft of one. The last
// two are read and written as a raw region is. Each accessor throws Failure for another kind.
class Handle : public zap_region, Immovable {
 public:
  Handle(Client& client, const std::string& name, unsigned access);
  Handle(std::shared_ptr<Region> slot, Claim claim);
  ~Handle();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::uint64_t flags() const { return flags_; }
  void sync() const;

  [[nodiscard]] Region& bytes() const;
  [[nodiscard]] Versioned& versioned() const;

  // Once nothing is under way.
  Claim& settled_claim(bool draft);

 private:
  std::shared_ptr<Region> region_;  // of a versioned one, the memory that describes its version
  std::uint64_t size_ = 0;
  std::uint64_t flags_ = 0;
  std::unique_ptr<Versioned> versioned_;
  std::shared_ptr<Claim> claim_;
};

}  // namespace libzap::region
