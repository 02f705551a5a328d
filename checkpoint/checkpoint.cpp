#include "checkpoint/checkpoint.hpp"

namespace libzap {

bool Checkpoint::says_the_same_as(const Checkpoint& other) const {
  const auto lasting_part = [](const Checkpoint& header) {
    const region::Version& version = header.version;
    return std::tuple(region::encode(header.spec), header.id, version.generation, version.length,
                      version.time_ms, header.source, header.was_declared, header.owner);
  };
  return lasting_part(*this) == lasting_part(other);
}

region::HashList hashes_of_zeros(std::uint64_t length) {
  const std::vector<unsigned char> zeros(std::min<std::uint64_t>(length, region::kBlockSize));
  region::HashList hashes(region::blocks_in(length), region::hash_of(zeros));
  if (const std::size_t rest = length % region::kBlockSize; rest != 0) {
    hashes.back() = region::hash_of(Bytes(zeros).first(rest));
  }
  return hashes;
}

region::BlockSet blocks_that_differ(const region::HashList& now, const region::HashList& before) {
  region::BlockSet blocks;
  for (std::size_t block = 0; block < now.size(); ++block) {
    if (!region::has_block(before, block, now[block])) {
      blocks.add(block);
    }
  }
  return blocks;
}

std::uint64_t size_of(const region::BlockSet& blocks, std::uint64_t length) {
  std::uint64_t size = 0;
  blocks.for_each([&](std::uint64_t block) { size += region::length_of_block(length, block); });
  return size;
}

}  // namespace libzap
