#include "protocol/blocks.hpp"

#include "support/xxhash.hpp"

namespace libzap::region {
namespace {

// A peer may send any shift.
std::uint64_t bit_for(std::uint64_t block, std::uint64_t shift) {
  return shift < 64 ? block >> shift : 0;
}

}  // namespace

Hash hash_of(Bytes bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::to_array(canonical.digest);
}

HashList hashes_of(Bytes value) {
  HashList list(blocks_in(value.size()));
  for (std::size_t block = 0; block < list.size(); ++block) {
    list[block] = hash_of(block_of(value, block));
  }
  return list;
}

std::uint64_t short_hash_of(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

BlockSet BlockSet::fitting_a_request(std::uint64_t length) {
  constexpr std::uint64_t kMostBits = 32 * kKiB * CHAR_BIT;
  BlockSet set;
  while (blocks_in(length) > kMostBits << set.shift) {
    ++set.shift;
  }
  return set;
}

void BlockSet::add(std::uint64_t block) {
  const std::uint64_t bit = bit_for(block, shift);
  bits.resize(std::max<std::size_t>(bits.size(), bit / CHAR_BIT + 1));
  char& byte = bits[bit / CHAR_BIT];
  byte = static_cast<char>(static_cast<unsigned char>(byte) | 1U << bit % CHAR_BIT);
}

void BlockSet::add_bytes(std::uint64_t offset, std::uint64_t length) {
  const std::uint64_t end = length == 0 ? 0 : blocks_in(offset + length);
  for (std::uint64_t block = offset / kBlockSize; block < end; ++block) {
    add(block);
  }
}

bool BlockSet::contains(std::uint64_t block) const {
  const std::uint64_t bit = bit_for(block, shift);
  return bit / CHAR_BIT < bits.size() &&
         (static_cast<unsigned char>(bits[bit / CHAR_BIT]) & 1U << bit % CHAR_BIT) != 0;
}

std::uint64_t BlockSet::end_within(std::uint64_t size) const {
  if (bits.empty()) {
    return 0;
  }
  const std::uint64_t end_bit =
      bits.size() * CHAR_BIT -
      static_cast<std::uint64_t>(std::countl_zero(static_cast<unsigned char>(bits.back())));
  return end_bit > bit_for(size / kBlockSize, shift) || shift >= 64
             ? size
             : (end_bit << shift) * kBlockSize;
}

}  // namespace libzap::region
