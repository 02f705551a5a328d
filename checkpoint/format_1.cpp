// Reads a checkpoint of format 1, which has one header and the whole content.
#include "checkpoint/layout.hpp"
#include "support/owned.hpp"
#include "support/xxhash.hpp"

namespace libzap::layout {
namespace {

void read_whole(const File& file, std::uint64_t position, void* into, std::size_t size) {
  if (!read_at(file, position, into, size)) {
    throw damaged(file, "it is cut short");
  }
}

// Returns the lead and the encoded header, once they have matched their hash.
std::string read_header(const File& file) {
  std::uint32_t length = 0;
  read_whole(file, kLeadSize, &length, sizeof length);
  if (big_endian(length) > kMiB) {
    throw damaged(file, "its header is too long");
  }
  std::string header(kLeadSize + sizeof length + big_endian(length), '\0');
  Hash stored{};
  read_whole(file, 0, header.data(), header.size());
  read_whole(file, header.size(), &stored, sizeof stored);
  if (stored != region::hash_of(region::bytes_of(header))) {
    throw damaged(file, "its header does not match its checksum");
  }
  return header;
}

region::HashList read_content(const File& file, std::uint64_t start, std::uint64_t length,
                              const Hash& stored, MutableBytes into, const OnBlock& on_block) {
  const Owned<XXH3_state_t, XXH3_freeState> whole(XXH3_createState());
  if (!whole) {
    throw std::bad_alloc();
  }
  XXH3_128bits_reset(whole.get());
  std::vector<unsigned char> scratch(region::kBlockSize);
  region::HashList hashes(region::blocks_in(length));
  for (std::size_t block = 0; block < hashes.size(); ++block) {
    const MutableBytes place = place_for(block, length, into, scratch);
    read_whole(file, start + block * region::kBlockSize, place.data(), place.size());
    XXH3_128bits_update(whole.get(), place.data(), place.size());
    hashes[block] = region::hash_of(place);
    if (on_block) {
      on_block(block, place);
    }
  }
  XXH128_canonical_t found;
  XXH128_canonicalFromHash(&found, XXH3_128bits_digest(whole.get()));
  if (std::to_array(found.digest) != stored) {
    throw damaged(file, "its data does not match its checksum");
  }
  return hashes;
}

}  // namespace

Saved read_format_1(const File& file, std::optional<MutableBytes> into, const OnBlock& on_block) {
  const std::string encoded = read_header(file);
  Saved saved{region::decode<Checkpoint>(std::string_view(encoded).substr(kLeadSize))};
  saved.format = 1;
  Checkpoint& header = saved.header;
  check_header(file, header, into);
  const std::uint64_t start = encoded.size() + sizeof(Hash);
  const std::uint64_t length = header.data_size();
  const auto actual = static_cast<std::uint64_t>(file.status().st_size);
  if (const std::uint64_t due = start + length + sizeof(Hash); actual != due || length > actual) {
    throw damaged(file, fmt::format("it has {} bytes, and should have {}", actual, due));
  }
  Hash stored{};
  read_whole(file, start + length, &stored, sizeof stored);
  saved.seal = chain(stored, region::bytes_of(encoded));
  // A sync that finds nothing to write tells its client that the content is at this position.
  if (header.lineage.empty() && (header.spec.flags & ZAP_REGION_VERSIONED) == 0) {
    header.lineage.push_back({load_be<std::uint64_t>(saved.seal, 0), 0});
  }
  if (into) {
    saved.hashes = read_content(file, start, length, stored, *into, on_block);
  }
  return saved;
}

}  // namespace libzap::layout
