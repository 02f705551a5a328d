// A region as a file. docs/wire.md has the format. All of this throws Failure.
#pragma once

#include <zap/region.h>

#include <array>

#include "protocol/protocol.hpp"
#include "support/file.hpp"

namespace libzap::daemon {

using Checksum = std::array<unsigned char, 16>;

// The checksum of memory that others may be writing.
Checksum checksum_of(Bytes live);

// The header of a checkpoint file: all that is stored of a region but its bytes.
struct Checkpoint {
  static constexpr std::uint32_t kFormat = 1;

  region::Spec spec;  // its rights are those that it was created with, not the configuration's
  std::uint64_t id = 0;
  std::uint64_t saved_ms = 0;
  std::vector<std::uint64_t> intact{};      // as in region::Description
  region::Version version{};                // of a versioned region
  std::string source{};                     // if it has been collected
  std::vector<region::Position> lineage{};  // as in region::Description
  std::uint64_t was_declared = 0;           // 1 if a configuration has ever declared it

  static auto fields(auto& self) {
    return std::tie(self.spec, self.id, self.saved_ms, self.intact, self.version, self.source,
                    self.lineage, self.was_declared);
  }

  [[nodiscard]] std::uint64_t data_size() const {
    return (spec.flags & ZAP_REGION_VERSIONED) != 0 ? version.length : spec.size;
  }

  // Others may go on writing to `live`. No aligned 64-bit word of it is torn.
  [[nodiscard]] Checksum write(const File& file, Bytes live) const;

  // read_header() comes first. `into` is all zeros, and has at least the region's size.
  static Checkpoint read_header(const File& file);
  [[nodiscard]] Checksum read_data(const File& file, MutableBytes into) const;
  void verify_data(const File& file) const;  // in place of read_data()
};

}  // namespace libzap::daemon
