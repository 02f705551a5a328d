// A region as a file. docs/wire.md has the format. All of this throws Failure.
#pragma once

#include <zap/region.h>

#include "protocol/protocol.hpp"
#include "support/file.hpp"

namespace libzap::daemon {

// The header of a checkpoint: all that is stored of a region but its bytes.
struct Checkpoint {
  static constexpr std::uint32_t kFormat = 2;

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

  // Whether the two differ only in what changes at each checkpoint, or at each start.
  [[nodiscard]] bool says_the_same_as(const Checkpoint& other) const;
};

// What a checkpoint file holds. A file is a series of *records*, each of which has a header and the
// blocks that have changed since the record before.
struct Saved {
  Checkpoint header;             // of the last record
  region::HashList hashes{};     // of the content
  region::Hash seal{};           // names the header and the content
  std::uint64_t end = 0;         // of the last record, or 0 if no other may follow it
  std::uint64_t unfinished = 0;  // bytes after that, which do not count
  struct stat file{};            // as it was left
  std::uint32_t format = Checkpoint::kFormat;
  bool is_synced = false;  // a file that was read may be only in the page cache
};

// checkpoint_reading.cpp

// Leaves the hashes empty, and checks no content.
Saved read_headers(const File& file);

// `into` is all zeros, and has at least the region's size. If it is empty, the content is only
// checked.
Saved read_checkpoint(const File& file, MutableBytes into);

// checkpoint_writing.cpp. Others may go on writing to `live`, and no aligned 64-bit word of it is
// torn. Both return once all is on the disk.

// Fills a new file. `blocks` are those that have more than zeros.
Saved write_checkpoint(const File& file, const Checkpoint& header, Bytes live,
                       const region::BlockSet& blocks);

// Adds a record to the file that `before` describes. `blocks` are those that differ from it.
Saved append_checkpoint(const File& file, Saved before, const Checkpoint& header, Bytes live,
                        const region::BlockSet& blocks);

// checkpoint.cpp

region::HashList hashes_of_zeros(std::uint64_t length);
region::BlockSet blocks_that_differ(const region::HashList& now, const region::HashList& before);

// How many bytes the blocks have in a content of that length, within which they must lie.
std::uint64_t size_of(const region::BlockSet& blocks, std::uint64_t length);

}  // namespace libzap::daemon
