#pragma once

#include <functional>

#include "libzap/region/ranges.hpp"

namespace libzap::region {

// A value that the application has in pieces, each of which follows the one before.
class ScatteredValue {
 public:
  // Throws Failure for a piece that cannot be in memory.
  explicit ScatteredValue(std::span<const iovec> pieces);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] HashList hashes() const;

  // The ranges that lie in those blocks.
  [[nodiscard]] std::vector<zap_range> ranges_in(
      const std::function<bool(std::uint64_t)>& blocks) const;

 private:
  template <typename Use>
  void for_each_part(const Use& use) const;

  std::span<const iovec> pieces_;
  std::uint64_t size_ = 0;
};

}  // namespace libzap::region
