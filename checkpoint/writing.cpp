#include <fcntl.h>

#include "checkpoint/layout.hpp"
#include "support/races.hpp"

namespace libzap {
namespace {

using layout::Seal;

// Writes at the end of a file. It leaves little in the page cache that is not yet on the disk, as
// the sync of another region may have to wait for all of that.
class PacedOutput {
 public:
  PacedOutput(const File& file, std::uint64_t position)
      : file_(file), position_(position), paced_(position) {
    file.seek(static_cast<off_t>(position));
  }

  [[nodiscard]] std::uint64_t position() const { return position_; }

  void write(Bytes bytes) {
    constexpr std::uint64_t kStep = 8 * kMiB;
    file_.write(bytes);
    position_ += bytes.size();
    if (position_ - paced_ >= kStep) {
      flush(paced_, position_ - paced_, SYNC_FILE_RANGE_WRITE);
      flush(0, paced_, SYNC_FILE_RANGE_WAIT_BEFORE);
      paced_ = position_;
    }
  }

 private:
  // A wait takes the report of a failed write, which a later sync would then not get.
  void flush(std::uint64_t start, std::uint64_t length, unsigned flags) const {
    if (sync_file_range(file_.fd(), static_cast<off_t>(start), static_cast<off_t>(length), flags) !=
        0) {
      throw file_.failure("cannot write");
    }
  }

  const File& file_;
  std::uint64_t position_;
  std::uint64_t paced_;
};

Saved append_record(const File& file, Saved before, const Checkpoint& header,
                    const FetchBlock& fetch, const region::BlockSet& blocks) {
  PacedOutput output(file, before.end);
  const std::string encoded = region::encode(layout::RecordHeader{header, blocks});
  const region::Hash header_hash = layout::chain(before.seal, region::bytes_of(encoded));
  output.write(region::bytes_of(encoded));
  output.write(header_hash);

  Saved saved{header, std::move(before.hashes)};
  saved.hashes.resize(region::blocks_in(header.data_size()));
  region::HashList written;
  blocks.for_each([&](std::uint64_t block) {
    const Bytes copy = fetch(block);
    written.push_back(saved.hashes[block] = region::hash_of(copy));
    output.write(copy);
  });
  const std::uint64_t seal_at = Seal::next_position(output.position());
  output.write(Bytes(std::array<unsigned char, Seal::kSize>{}).first(seal_at - output.position()));
  if (before.end > layout::kLeadSize) {  // a new file counts only once it has been renamed
    file.sync();
  }

  saved.seal = layout::chain(header_hash, region::bytes_of(written));
  const Seal seal{big_endian(Seal::kMark), big_endian(seal_at), saved.seal};
  output.write(bytes_at(&seal, sizeof seal));
  file.sync();
  saved.end = output.position();
  saved.is_synced = true;
  return saved;
}

FetchBlock copier_of(Bytes live) {
  return [live, words = std::vector<std::uint64_t>(region::kBlockSize / sizeof(std::uint64_t))](
             std::uint64_t block) mutable {
    const Bytes original = region::block_of(live, block);
    copy_words(words.data(), original);
    return bytes_at(words.data(), original.size());
  };
}

}  // namespace

// Peers race with this by design. A region is whole pages, so its last word can be read even where
// its size is odd.
ZAP_RACES_BY_DESIGN void copy_words(std::uint64_t* to, Bytes live) {
  const auto* from = reinterpret_cast<const std::uint64_t*>(live.data());
  const std::size_t count = (live.size() + sizeof *from - 1) / sizeof *from;
  for (std::size_t index = 0; index < count; ++index) {
    to[index] = __atomic_load_n(from + index, __ATOMIC_RELAXED);
  }
}

Saved write_checkpoint(const File& file, const Checkpoint& header, const FetchBlock& fetch,
                       const region::BlockSet& blocks) {
  const std::string lead = layout::lead();
  file.write(region::bytes_of(lead));
  Saved empty{header, hashes_of_zeros(header.data_size()), region::hash_of(region::bytes_of(lead)),
              lead.size()};
  return append_record(file, std::move(empty), header, fetch, blocks);
}

Saved write_checkpoint(const File& file, const Checkpoint& header, Bytes live,
                       const region::BlockSet& blocks) {
  return write_checkpoint(file, header, copier_of(live), blocks);
}

Saved append_checkpoint(const File& file, Saved before, const Checkpoint& header, Bytes live,
                        const region::BlockSet& blocks) {
  return append_record(file, std::move(before), header, copier_of(live), blocks);
}

}  // namespace libzap
