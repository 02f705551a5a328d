#include "libzap/region/scattered_value.hpp"

#include "support/failure.hpp"

namespace libzap::region {

ScatteredValue::ScatteredValue(std::span<const iovec> pieces) : pieces_(pieces) {
  for (const iovec& piece : pieces) {
    if (piece.iov_base == nullptr && piece.iov_len > 0) {
      throw Failure(ZAP_ERR_PARAMETER, "the data is NULL");
    }
    if (__builtin_add_overflow(size_, piece.iov_len, &size_)) {
      throw Failure(ZAP_ERR_REMOTE_LEN, "the pieces together fit in no region");
    }
  }
}

// A part is what one piece has of one block.
template <typename Use>
void ScatteredValue::for_each_part(const Use& use) const {
  std::uint64_t offset = 0;
  for (const iovec& piece : pieces_) {
    for_each_block({offset, piece.iov_base, piece.iov_len}, use);
    offset += piece.iov_len;
  }
}

HashList ScatteredValue::hashes() const {
  HashList list;
  list.reserve(blocks_in(size_));
  std::vector<unsigned char> joined;  // the parts so far of a block that has several
  for_each_part([&](const zap_range& part) {
    const Bytes bytes = bytes_at(part.buf, part.len);
    const std::size_t whole = length_of_block(size_, list.size());
    if (bytes.size() < whole) {
      joined.insert(joined.end(), bytes.begin(), bytes.end());
    }
    if (bytes.size() == whole || joined.size() == whole) {
      list.push_back(hash_of(joined.empty() ? bytes : Bytes(joined)));
      joined.clear();
    }
  });
  return list;
}

std::vector<zap_range> ScatteredValue::ranges_in(
    const std::function<bool(std::uint64_t)>& blocks) const {
  std::vector<zap_range> ranges;
  for_each_part([&](const zap_range& part) {
    if (blocks(part.offset / kBlockSize)) {
      append_range(ranges, part);
    }
  });
  return ranges;
}

}  // namespace libzap::region
