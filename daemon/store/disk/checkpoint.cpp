#include "daemon/store/disk/checkpoint.hpp"

#include <unistd.h>

#include <algorithm>

#include "support/owned.hpp"
#include "support/races.hpp"
#include "support/xxhash.hpp"

namespace libzap::daemon {
namespace {

constexpr std::string_view kMagic = "ZAPREGN\n";
constexpr std::size_t kFormatAt = 8;
constexpr std::size_t kHeaderAt = 12;  // it starts with its own length
constexpr std::size_t kLeadSize = 16;
constexpr std::size_t kPieceSize = 256 * kKiB;

class Hash {
 public:
  Hash() { state_ ? void(XXH3_128bits_reset(state_.get())) : throw std::bad_alloc(); }

  Hash& add(Bytes bytes) {
    XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
    return *this;
  }

  [[nodiscard]] Checksum result() const {
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
    return std::to_array(canonical.digest);
  }

 private:
  Owned<XXH3_state_t, XXH3_freeState> state_{XXH3_createState()};
};

// Peers race with this by design. It returns whether any bit was set. A region is whole pages, so
// its last word can be read even where its size is odd.
ZAP_RACES_BY_DESIGN bool copy_words(std::span<std::uint64_t> to, Bytes live) {
  const auto* from = reinterpret_cast<const std::uint64_t*>(live.data());
  const std::size_t count = (live.size() + sizeof *from - 1) / sizeof *from;
  std::uint64_t* copy = to.data();
  std::uint64_t any = 0;
  for (std::size_t index = 0; index < count; ++index) {
    any |= copy[index] = __atomic_load_n(from + index, __ATOMIC_RELAXED);
  }
  return any != 0;
}

// Hands `use` a copy of each piece, and whether it has more than zeros. The sum is of the copies.
template <typename Use>
Checksum in_pieces(Bytes live, const Use& use) {
  std::vector<std::uint64_t> words(std::min(kPieceSize, live.size()) / sizeof(std::uint64_t) + 1);
  Hash hash;
  for (std::size_t done = 0; done < live.size(); done += kPieceSize) {
    const Bytes piece = live.subspan(done, std::min(kPieceSize, live.size() - done));
    const bool filled = copy_words(words, piece);
    const Bytes copy = bytes_at(words.data(), piece.size());
    hash.add(copy);
    use(copy, filled);
  }
  return hash.result();
}

Failure damaged(const File& file, std::string_view how) {
  return {ZAP_ERR_LOCAL_OPERATION, "the checkpoint {} is damaged: {}", file.name(), how};
}

void read_whole(const File& file, MutableBytes into) {
  if (file.read(into) != into.size()) {
    throw damaged(file, "it is cut short");
  }
}

void read_text(const File& file, std::string& text, std::size_t more) {
  text.resize(text.size() + more);
  read_whole(file, {reinterpret_cast<unsigned char*>(text.data()) + text.size() - more, more});
}

Checksum expect_sum(const File& file, const Hash& hash, std::string_view part) {
  Checksum stored{};
  read_whole(file, stored);
  if (stored != hash.result()) {
    throw damaged(file, fmt::format("its {} does not match its checksum", part));
  }
  return stored;
}

}  // namespace

Checksum checksum_of(Bytes live) {
  return in_pieces(live, [](Bytes /*copy*/, bool /*filled*/) {});
}

Checksum Checkpoint::write(const File& file, Bytes live) const {
  const std::uint32_t format = big_endian(kFormat);
  std::string header(kMagic);
  header.append(reinterpret_cast<const char*>(&format), sizeof format)
      .append(region::encode(*this));
  file.write(region::bytes_of(header));
  file.write(Hash().add(region::bytes_of(header)).result());
  const Checksum sum = in_pieces(live, [&](Bytes copy, bool filled) {
    if (filled) {
      file.write(copy);
    } else if (lseek(file.fd(), static_cast<off_t>(copy.size()), SEEK_CUR) < 0) {
      throw file.failure("cannot write");
    }
  });
  file.write(sum);
  return sum;
}

Checkpoint Checkpoint::read_header(const File& file) {
  std::string header;
  read_text(file, header, kLeadSize);
  if (!header.starts_with(kMagic)) {
    throw damaged(file, "it does not begin as a checkpoint does");
  }
  if (const auto format = load_be<std::uint32_t>(region::bytes_of(header), kFormatAt);
      format > kFormat) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION,
                  "the checkpoint {} has format {}, which needs a newer zapd; this one reads {}",
                  file.name(), format, kFormat);
  }
  const std::size_t length = load_be<std::uint32_t>(region::bytes_of(header), kHeaderAt);
  if (length > kMiB) {
    throw damaged(file, "its header is too long");
  }
  read_text(file, header, length);
  expect_sum(file, Hash().add(region::bytes_of(header)), "header");

  auto checkpoint = region::decode<Checkpoint>(std::string_view(header).substr(kHeaderAt));
  const auto actual = static_cast<std::uint64_t>(file.status().st_size);
  if (const std::uint64_t due = header.size() + checkpoint.data_size() + 2 * sizeof(Checksum);
      actual != due || checkpoint.data_size() > checkpoint.spec.size) {
    throw damaged(file, fmt::format("it has {} bytes, and should have {}", actual, due));
  }
  if ((checkpoint.spec.flags & ZAP_REGION_PERSIST) == 0) {
    throw damaged(file, "its region is not persistent");
  }
  return checkpoint;
}

Checksum Checkpoint::read_data(const File& file, MutableBytes into) const {
  Hash hash;
  for (std::size_t done = 0; done < data_size(); done += kPieceSize) {
    const MutableBytes piece = into.subspan(done, std::min(kPieceSize, data_size() - done));
    read_whole(file, piece);
    hash.add(piece);
  }
  return expect_sum(file, hash, "data");
}

void Checkpoint::verify_data(const File& file) const {
  std::vector<unsigned char> buffer(kPieceSize);
  Hash hash;
  for (std::size_t done = 0; done < data_size(); done += kPieceSize) {
    const MutableBytes piece = MutableBytes(buffer).first(std::min(kPieceSize, data_size() - done));
    read_whole(file, piece);
    hash.add(piece);
  }
  expect_sum(file, hash, "data");
}

}  // namespace libzap::daemon
