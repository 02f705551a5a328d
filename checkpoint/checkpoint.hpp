// A region as a file. docs/wire.md has the format. All of this throws Failure.
#pragma once

#include <zap/region.h>

#include <functional>

#include "protocol/protocol.hpp"
#include "support/file.hpp"

namespace libzap {

// The header of a checkpoint: all that is stored of a region but its bytes.
struct Checkpoint {
  static constexpr std::uint32_t kFormat = 2;

  region::Spec spec;  // its rights are those that clients have given, not the configuration's
  std::uint64_t id = 0;
  std::uint64_t saved_ms = 0;
  std::vector<std::uint64_t> intact{};      // as in region::Description
  region::Version version{};                // of a versioned region
  std::string source{};                     // if it has been collected
  std::vector<region::Position> lineage{};  // as in region::Description
  std::uint64_t was_declared = 0;           // 1 if a configuration has ever declared it
  std::string owner{};                      // the identity that made it
  std::uint64_t clock_offset_ms = 0;  // turns the version's time into the daemon's, modulo 2^64

  static auto fields(auto& self) {
    return std::tie(self.spec, self.id, self.saved_ms, self.intact, self.version, self.source,
                    self.lineage, self.was_declared, self.owner, self.clock_offset_ms);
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
  Checkpoint header;                    // of the last record
  region::HashList hashes{};            // of the content
  region::Hash seal{};                  // names the header and the content
  std::uint64_t end = 0;                // of the last record, or 0 if no other may follow it
  std::uint64_t unfinished = 0;         // bytes after that, which do not count
  std::array<std::uint64_t, 5> file{};  // its inode, size and time, as it was left
  std::uint32_t format = Checkpoint::kFormat;
  bool is_synced = false;  // a file that was read may be only in the page cache
};

// reading.cpp

// Leaves the hashes empty, and checks no content.
Saved read_headers(const File& file);

// `into` is all zeros, and has at least the region's size. If it is empty, the content is only
// checked. `on_block` is told of each block that the file has, before that has been checked. A
// later block replaces an earlier one.
using OnBlock = std::function<void(std::uint64_t block, Bytes bytes)>;
Saved read_checkpoint(const File& file, MutableBytes into, const OnBlock& on_block = {});

// writing.cpp. Others may go on writing to `live`, and no aligned 64-bit word of it is
// torn. Each returns once all is on the disk.

// Fills a new file. `blocks` are those that have more than zeros.
Saved write_checkpoint(const File& file, const Checkpoint& header, Bytes live,
                       const region::BlockSet& blocks);

// The same for content that is not in memory. It asks for the blocks in order.
using FetchBlock = std::function<Bytes(std::uint64_t block)>;
Saved write_checkpoint(const File& file, const Checkpoint& header, const FetchBlock& fetch,
                       const region::BlockSet& blocks);

// Adds a record to the file that `before` describes. `blocks` are those that differ from it.
Saved append_checkpoint(const File& file, Saved before, const Checkpoint& header, Bytes live,
                        const region::BlockSet& blocks);

// Copies `live` without tearing a word. Both sides must have room for their last word.
void copy_words(std::uint64_t* to, Bytes live);

// checkpoint.cpp

region::HashList hashes_of_zeros(std::uint64_t length);
region::BlockSet blocks_that_differ(const region::HashList& now, const region::HashList& before);

// How many bytes the blocks have in a content of that length, within which they must lie.
std::uint64_t size_of(const region::BlockSet& blocks, std::uint64_t length);

}  // namespace libzap
