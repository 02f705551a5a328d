#include "checkpoint/layout.hpp"

namespace libzap {
namespace {

using layout::damaged;
using layout::read_at;
using layout::Seal;
using region::blocks_in;
using region::Hash;

struct Record {
  layout::RecordHeader header;
  Hash header_hash{};
  std::uint64_t data_at = 0;
  std::uint64_t seal_at = 0;
  Seal seal;
};

// Reads a file of format 2. The last record may be unfinished, if zapd was stopped while it added
// that one, or if the file was copied meanwhile. A record that has been sealed must be whole.
class Reader {
 public:
  Reader(const File& file, std::optional<MutableBytes> into, const OnBlock& on_block)
      : file_(file),
        size_(static_cast<std::uint64_t>(file.status().st_size)),
        into_(into),
        on_block_(on_block) {
    saved_.seal = region::hash_of(region::bytes_of(layout::lead()));
    saved_.end = layout::kLeadSize;
  }

  Saved read() {
    do {
      Record record;
      if (const char* fault = read_record(record)) {
        if (is_at_first() || has_later_seal()) {
          throw damaged(file_, fault);
        }
        saved_.unfinished = size_ - std::exchange(saved_.end, 0);
        break;
      }
      if (into_) {
        apply(record, *into_);
      }
      saved_.header = std::move(record.header.checkpoint);
      saved_.seal = record.seal.hash;
      saved_.end = record.seal_at + Seal::kSize;
    } while (saved_.end < size_);
    if (std::ranges::count(saved_.hashes, Hash()) != 0) {
      throw damaged(file_, "some of its data is missing");
    }
    return std::move(saved_);
  }

 private:
  [[nodiscard]] bool is_at_first() const { return saved_.end == layout::kLeadSize; }

  // Returns what is wrong, if that could be because the record is unfinished.
  const char* read_record(Record& record) const {
    constexpr std::uint64_t kLongestHeader = 64 * kMiB;
    constexpr const char* kCutShort = "it is cut short";
    std::uint32_t length = 0;
    if (!read_at(file_, saved_.end, &length, sizeof length)) {
      return kCutShort;
    }
    const std::uint64_t header_size = sizeof length + std::uint64_t{big_endian(length)};
    record.data_at = saved_.end + header_size + sizeof(Hash);
    if (header_size > kLongestHeader || record.data_at > size_) {
      return "its header is too long, or cut short";
    }
    std::string encoded(header_size, '\0');
    if (!read_at(file_, saved_.end, encoded.data(), encoded.size()) ||
        !read_at(file_, saved_.end + header_size, &record.header_hash, sizeof(Hash)) ||
        record.header_hash != layout::chain(saved_.seal, region::bytes_of(encoded))) {
      return "its header does not match its checksum";
    }
    record.header = region::decode<layout::RecordHeader>(encoded);
    check(record.header);
    record.seal_at = Seal::next_position(
        record.data_at + size_of(record.header.blocks, record.header.checkpoint.data_size()));
    const std::uint64_t end = record.seal_at + Seal::kSize;
    if (end > size_ || !read_at(file_, record.seal_at, &record.seal, Seal::kSize) ||
        (end == size_ && record.seal == Seal())) {
      return kCutShort;  // a loss of power can leave zeros for what was being written
    }
    if (!record.seal.is_at(record.seal_at)) {
      throw damaged(file_, "a record does not end with its seal");
    }
    return nullptr;
  }

  void check(const layout::RecordHeader& header) const {
    const region::Spec& spec = header.checkpoint.spec;
    const region::Spec& before = is_at_first() ? spec : saved_.header.spec;
    layout::check_header(file_, header.checkpoint, into_);
    if (spec.name != before.name || spec.size != before.size || spec.flags != before.flags) {
      throw damaged(file_, "its records are of different regions");
    }
    if (header.blocks.shift != 0 || blocks_in(header.blocks.end_within(UINT64_MAX)) >
                                        blocks_in(header.checkpoint.data_size())) {
      throw damaged(file_, "it has blocks beyond the end of its region");
    }
  }

  [[nodiscard]] bool has_later_seal() const {
    std::vector<Seal> seals(region::kBlockSize / Seal::kSize);
    for (std::uint64_t position = Seal::next_position(saved_.end); position < size_;) {
      std::ranges::fill(seals, Seal());
      read_at(file_, position, seals.data(), region::kBlockSize);
      for (const Seal& seal : seals) {
        if (position + Seal::kSize <= size_ && seal.is_at(position)) {
          return true;
        }
        position += Seal::kSize;
      }
    }
    return false;
  }

  // A block whose length changes is no longer known.
  void resize(std::uint64_t length, MutableBytes into) {
    const std::uint64_t before = saved_.header.data_size();
    saved_.hashes.resize(blocks_in(length));
    if (const std::uint64_t common = std::min(before, length);
        before != length && common % region::kBlockSize != 0) {
      saved_.hashes[common / region::kBlockSize] = {};
    }
    if (!into.empty() && length < before) {
      std::memset(&into[length], 0, before - length);
    }
  }

  void apply(const Record& record, MutableBytes into) {
    const std::uint64_t length = record.header.checkpoint.data_size();
    if (is_at_first()) {
      saved_.hashes = hashes_of_zeros(length);
    } else {
      resize(length, into);
    }
    std::vector<unsigned char> scratch(into.empty() ? region::kBlockSize : 0);
    region::HashList found;
    std::uint64_t position = record.data_at;
    record.header.blocks.for_each([&](std::uint64_t block) {
      const MutableBytes place = layout::place_for(block, length, into, scratch);
      read_at(file_, std::exchange(position, position + place.size()), place.data(), place.size());
      found.push_back(saved_.hashes[block] = region::hash_of(place));
      if (on_block_) {
        on_block_(block, place);
      }
    });
    Seal padding;
    read_at(file_, position, &padding, record.seal_at - position);
    if (record.seal.hash != layout::chain(record.header_hash, region::bytes_of(found)) ||
        padding != Seal()) {
      throw damaged(file_, "its data does not match its checksum");
    }
  }

  const File& file_;
  const std::uint64_t size_;
  const std::optional<MutableBytes> into_;
  const OnBlock& on_block_;
  Saved saved_;
};

Saved read_any_format(const File& file, std::optional<MutableBytes> into, const OnBlock& on_block) {
  std::string lead(layout::kLeadSize, '\0');
  if (!read_at(file, 0, lead.data(), lead.size())) {
    throw damaged(file, "it is cut short");
  }
  const auto format = load_be<std::uint32_t>(region::bytes_of(lead), layout::kMagic.size());
  if (!lead.starts_with(layout::kMagic) || format == 0) {
    throw damaged(file, "it does not begin as a checkpoint does");
  }
  if (format > Checkpoint::kFormat) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION,
                  "the checkpoint {} has format {}, which needs a newer zapd; this one reads {}",
                  file.name(), format, Checkpoint::kFormat);
  }
  return format == 1 ? layout::read_format_1(file, into, on_block)
                     : Reader(file, into, on_block).read();
}

}  // namespace

void layout::check_header(const File& file, const Checkpoint& header,
                          std::optional<MutableBytes> into) {
  if (into && !into->empty() && header.spec.size > into->size()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "the checkpoint {} has just changed", file.name());
  }
  if (header.data_size() > header.spec.size) {
    throw damaged(file, "its value is longer than its region");
  }
}

Saved read_headers(const File& file) { return read_any_format(file, std::nullopt, {}); }

Saved read_checkpoint(const File& file, MutableBytes into, const OnBlock& on_block) {
  return read_any_format(file, into, on_block);
}

}  // namespace libzap
