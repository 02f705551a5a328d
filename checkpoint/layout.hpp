// The parts of a checkpoint file, which its reader and its writer share.
#pragma once

#include "checkpoint/checkpoint.hpp"

namespace libzap::layout {

using region::Hash;

// A file begins with its *lead*: these bytes, and the number of its format.
constexpr std::string_view kMagic = "ZAPREGN\n";
constexpr std::size_t kLeadSize = kMagic.size() + sizeof(std::uint32_t);

inline std::string lead() {
  const std::uint32_t format = big_endian(Checkpoint::kFormat);
  return std::string(kMagic).append(reinterpret_cast<const char*>(&format), sizeof format);
}

// A record begins with this, and its hash. The blocks follow, and then the seal.
struct RecordHeader {
  Checkpoint checkpoint;
  region::BlockSet blocks;

  static auto fields(auto& self) { return std::tie(self.checkpoint, self.blocks); }
};

// Each hash in a file covers the one before, so no record can be left out or exchanged.
inline Hash chain(const Hash& before, Bytes bytes) {
  return region::hash_of(region::bytes_of(std::array{before, region::hash_of(bytes)}));
}

// A seal is written once the rest of its record is on the disk. It is aligned, and so lies within
// one sector. It can be recognised without its record, as it names its own position.
struct Seal {
  static constexpr std::size_t kSize = 32;
  static constexpr std::uint64_t kMark = 0x5a41505345414c0a;  // "ZAPSEAL\n"

  static constexpr std::uint64_t next_position(std::uint64_t from) {
    return (from + kSize - 1) / kSize * kSize;
  }

  [[nodiscard]] bool is_at(std::uint64_t where) const {
    return mark == big_endian(kMark) && position == big_endian(where);
  }
  bool operator==(const Seal&) const = default;

  std::uint64_t mark = 0;
  std::uint64_t position = 0;
  Hash hash{};  // of the hashes of the record's blocks, chained to that of its header
};
static_assert(sizeof(Seal) == Seal::kSize);

inline Failure damaged(const File& file, std::string_view how) {
  return {ZAP_ERR_LOCAL_OPERATION, "the checkpoint {} is damaged: {}", file.name(), how};
}

// Throws Failure unless the header could be that of a region, and one that fits `into`.
void check_header(const File& file, const Checkpoint& header, std::optional<MutableBytes> into);

// Reads the rest of a file of format 1. Without `into`, it reads no content.
Saved read_format_1(const File& file, std::optional<MutableBytes> into, const OnBlock& on_block);

// Where a block is read to: its place in `into`, or else `scratch`.
inline MutableBytes place_for(std::uint64_t block, std::uint64_t length, MutableBytes into,
                              MutableBytes scratch) {
  return into.empty() ? scratch.first(region::length_of_block(length, block))
                      : region::block_of(into.first(length), block);
}

// Returns false if the file ends too soon.
inline bool read_at(const File& file, std::uint64_t position, void* into, std::size_t size) {
  return file.read_at(static_cast<off_t>(position), {static_cast<unsigned char*>(into), size}) ==
         size;
}

}  // namespace libzap::layout
