// A value is cut into *blocks*, each of which has a hash. Whoever has an older value compares the
// two lists of hashes, and moves only the blocks that differ.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <string>
#include <tuple>
#include <vector>

#include "support/bytes.hpp"

namespace libzap::region {

constexpr std::size_t kBlockSize = 64 * kKiB;

// A 128-bit XXH3 hash, big-endian. All zeros stand for content that is not known.
using Hash = std::array<unsigned char, 16>;
using HashList = std::vector<Hash>;

constexpr std::uint64_t blocks_in(std::uint64_t length) {
  return length / kBlockSize + (length % kBlockSize != 0 ? 1 : 0);
}

// Only the last block of a value can be short.
constexpr std::size_t length_of_block(std::uint64_t length, std::uint64_t block) {
  return std::min<std::uint64_t>(kBlockSize, length - block * kBlockSize);
}

template <typename Byte>
std::span<Byte> block_of(std::span<Byte> value, std::uint64_t block) {
  return value.subspan(block * kBlockSize, length_of_block(value.size(), block));
}

Hash hash_of(Bytes bytes);
HashList hashes_of(Bytes value);

// Whether `list` has that hash for that block.
inline bool has_block(std::span<const Hash> list, std::uint64_t block, const Hash& hash) {
  return block < list.size() && list[block] == hash;
}

inline Bytes bytes_of(std::span<const Hash> list) {
  return bytes_at(list.data(), list.size_bytes());
}
inline MutableBytes room_in(HashList& list) {
  return {reinterpret_cast<unsigned char*>(list.data()), list.size() * sizeof(Hash)};
}

// A value's checksum is the 64-bit hash of its list.
std::uint64_t short_hash_of(Bytes bytes);
inline std::uint64_t checksum_of(std::span<const Hash> list) {
  return short_hash_of(bytes_of(list));
}

// How many bytes the list of a value takes where it is shared. A value of one block needs no list.
constexpr std::uint64_t shared_list_size(std::uint64_t length) {
  return length > kBlockSize ? blocks_in(length) * sizeof(Hash) : 0;
}

// Some of a value's blocks.
struct BlockSet {
  std::string bits;         // the lowest bit of the first byte comes first
  std::uint64_t shift = 0;  // each bit stands for 2^shift blocks

  static auto fields(auto& self) { return std::tie(self.bits, self.shift); }

  // For a value of that length. If need be it is coarse, and then has more blocks than were added.
  static BlockSet fitting_a_request(std::uint64_t length);

  void add(std::uint64_t block);
  void add_bytes(std::uint64_t offset, std::uint64_t length);
  [[nodiscard]] bool contains(std::uint64_t block) const;

  // Calls `use` with each block, in order. The set must not be coarse.
  template <typename Use>
  void for_each(const Use& use) const {
    for (std::size_t index = 0; index < bits.size(); ++index) {
      for (unsigned rest = static_cast<unsigned char>(bits[index]); rest != 0; rest &= rest - 1) {
        use(index * CHAR_BIT + static_cast<unsigned>(std::countr_zero(rest)));
      }
    }
  }

  // No block of the set has bytes from this offset on. It is at most `size`.
  [[nodiscard]] std::uint64_t end_within(std::uint64_t size) const;
};

}  // namespace libzap::region
