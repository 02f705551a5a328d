#include "libzap/region/backup.hpp"

#include <fcntl.h>

#include "checkpoint/checkpoint.hpp"
#include "libzap/region/handle.hpp"
#include "libzap/region/transfer.hpp"
#include "support/replacement.hpp"

namespace libzap::region {
namespace {

constexpr std::size_t kPieceSize = 128 * kBlockSize;

void check_regular(const struct stat& file, const std::string& path) {
  if (!S_ISREG(file.st_mode)) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}' is not a regular file, which a backup must be",
                  printable(path));
  }
}

// Fetches a region's blocks in order, many at a time.
class BlockReader {
 public:
  explicit BlockReader(const Handle& region) : region_(region), losses_(region.bytes().losses()) {}

  Bytes fetch(std::uint64_t block) {
    const std::uint64_t offset = block * kBlockSize;
    if (offset >= start_ + piece_.size()) {
      start_ = offset;
      piece_.resize(std::min<std::uint64_t>(kPieceSize, region_.size() - offset));
      region_.client().block_on(region_.transfer(ZAP_OP_READ, Ranges(offset, piece_)));
      region_.bytes().check_no_loss_since(losses_);
    }
    return block_of(Bytes(piece_), (offset - start_) / kBlockSize);
  }

 private:
  const Handle& region_;
  const std::uint64_t losses_;
  std::uint64_t start_ = 0;
  std::vector<unsigned char> piece_;
};

// Writes blocks to a region, and those that are adjacent together.
class BlockWriter {
 public:
  explicit BlockWriter(RemoteMemory& memory) : memory_(memory) {}

  void add(std::uint64_t block, Bytes bytes) {
    if (block * kBlockSize != start_ + piece_.size() || piece_.size() >= kPieceSize) {
      flush();
      start_ = block * kBlockSize;
    }
    piece_.insert(piece_.end(), bytes.begin(), bytes.end());
  }

  void flush() {
    memory_.client().block_on(transfer(memory_, ZAP_OP_WRITE, start_, piece_));
    piece_.clear();
  }

 private:
  RemoteMemory& memory_;
  std::uint64_t start_ = 0;
  std::vector<unsigned char> piece_;
};

// Leaves out what belongs to the daemon's own history of the region.
Checkpoint header_of(const Description& region, const Version& version) {
  Checkpoint header{{region.name, region.size, region.flags, region.rights, region.own_expire_ms,
                     region.replicas},
                    random_id(),
                    unix_ms()};
  header.version = {version.generation, version.length, version.checksum, version.time_ms};
  header.spec.size = std::max(region.size, version.length);
  header.lineage = {{random_id(), 0}};
  header.owner = region.owner;
  return header;
}

void fill(const Route& route, const Target& staged, const File& file, const Saved& expected) {
  const Client& client = route.client();
  const Handle::Ptr region = client.block_on(Handle::open(route, staged, kAllAccess));
  const bool is_versioned = (region->flags() & ZAP_REGION_VERSIONED) != 0;
  const Handle::Ptr draft = is_versioned ? client.block_on(region->draft(kAny)) : nullptr;
  BlockWriter writer((draft ? draft : region)->bytes());
  const Saved found = read_checkpoint(
      file, {}, [&](std::uint64_t block, Bytes bytes) { writer.add(block, bytes); });
  if (found.seal != expected.seal) {
    throw Failure(ZAP_ERR_BUSY, "{} changed while it was being restored; try again", file.name());
  }
  writer.flush();
  if (draft && found.header.version.generation != 0) {
    client.block_on(draft->commit(found.header.version.length));
  }
}

}  // namespace

void back_up(Client& client, const std::string& name, const std::string& path) {
  const Target wanted{name};
  Route route(client, wanted);
  const Handle::Ptr region = client.block_on(Handle::open(route, wanted, ZAP_ACCESS_READ));
  auto description =
      decode<Description>(client.block_on(route.call(Method::kStat, encode(region->target()))));
  Version version;
  const bool is_versioned = (region->flags() & ZAP_REGION_VERSIONED) != 0;
  const Handle::Ptr held = is_versioned ? client.block_on(region->hold(version)) : nullptr;
  description.size = is_versioned ? description.size : region->size();
  const Checkpoint header = header_of(description, version);

  const std::filesystem::path target = follow_links(path);
  if (struct stat old{}; stat(target.c_str(), &old) == 0) {
    check_regular(old, path);
  }
  Replacement backup(target, folder_of(target) / fmt::format(".zap-backup-{:x}", random_id()),
                     S_IRUSR | S_IWUSR);
  BlockSet all;
  all.add_bytes(0, header.data_size());
  BlockReader reader(held ? *held : *region);
  const FetchBlock fetch = [&](std::uint64_t block) { return reader.fetch(block); };
  const Saved saved = write_checkpoint(backup.file(), header, fetch, all);
  if (held && checksum_of(saved.hashes) != version.checksum) {
    throw wrong_checksum(name, version);
  }
  backup.commit();
  sync_folder(folder_of(target));
}

std::string restore(Client& client, const std::string& path, const std::string& name) {
  const File file = File::open(path, O_RDONLY | O_NONBLOCK);
  check_regular(file.status(), path);
  const Saved saved = read_headers(file);
  if (saved.unfinished != 0) {
    client.report_notice(
        fmt::format("{} ends with {} bytes of an unfinished update, which are left out",
                    file.name(), saved.unfinished));
  }
  Spec spec = saved.header.spec;
  spec.name = name.empty() ? spec.name : name;
  Route route(client, spec);
  const auto staged = decode<Target>(client.block_on(route.call(Method::kStage, encode(spec))));
  route.pin();
  try {
    fill(route, staged, file, saved);
    const std::string request = encode(AdmitRequest{staged, saved.header.version});
    client.block_on(route.call_once(Method::kAdmit, request, "the restoration"));
  } catch (const Failure& failure) {
    attempt([&] { client.block_on(route.call(Method::kRemove, encode(staged))); }, set_error);
    if (failure.status() == ZAP_ERR_REMOTE_MAP || failure.status() == ZAP_ERR_LAPSED) {
      throw Failure(ZAP_ERR_NOT_CONNECTED,
                    "the connection ended while '{}' was being restored; try again", spec.name);
    }
    throw;
  }
  return spec.name;
}

}  // namespace libzap::region
