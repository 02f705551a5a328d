#include "daemon/handover/handover.hpp"

#include <sys/mman.h>

#include "support/units.hpp"

namespace libzap::daemon {
namespace {

constexpr const char* kName = "the state for the restart";

File new_file() {
  const int memory = memfd_create("zapd-handover", MFD_CLOEXEC);
  return memory >= 0 ? File(memory, kName) : throw system_failure("cannot create a file in memory");
}

}  // namespace

HandoverWriter::HandoverWriter(Purpose purpose) : purpose_(purpose), file_(new_file()) {}

std::uint64_t HandoverWriter::pass(int descriptor) {
  if (is_rehearsal() || descriptor < 0) {
    return 0;
  }
  descriptors_.push_back(descriptor);
  return static_cast<std::uint64_t>(descriptor);
}

void HandoverWriter::flush() {
  file_.write(region::bytes_of(unwritten_));
  unwritten_.clear();
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
std::optional<Handover> Handover::inherit() {
  const char* variable = secure_getenv(kHandoverVariable);
  const auto descriptor = parse_number(variable == nullptr ? "" : variable);
  unsetenv(kHandoverVariable);
  if (!descriptor) {
    return std::nullopt;
  }
  return Handover(File(static_cast<int>(*descriptor), kName));
}
// NOLINTEND(concurrency-mt-unsafe)

Handover::Handover(File file) : file_(std::move(file)) {
  const std::string first = read_record(regions_at_);
  const auto format = region::decode<std::uint64_t>(first.substr(sizeof(std::uint32_t)));
  if (format != DaemonRecord::kFormat) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "the running zapd passes its state in format {}, and this one reads {}; stop it, "
                  "and start this one",
                  format, DaemonRecord::kFormat);
  }
  daemon_ = region::decode<DaemonRecord>(first);
}

// A record begins with its length.
std::string Handover::read_record(off_t& position) const {
  std::string record;
  const auto read_up_to = [&](std::size_t size) {
    record.resize(size);
    if (file_.read_at(position, {reinterpret_cast<unsigned char*>(record.data()), size}) != size) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION, "{} is cut short", kName);
    }
  };
  read_up_to(sizeof(std::uint32_t));
  read_up_to(sizeof(std::uint32_t) + load_be<std::uint32_t>(region::bytes_of(record), 0));
  position += static_cast<off_t>(record.size());
  return record;
}

void Handover::for_each_region(const std::function<void(const RegionRecord&)>& use) const {
  const off_t end = file_.status().st_size;
  for (off_t position = regions_at_; position < end;) {
    use(region::decode<RegionRecord>(read_record(position)));
  }
}

bool Handover::had_folder(const std::string& path) const {
  const FolderRecord& folder = daemon_.folder;
  struct stat lock{};
  return !path.empty() && !folder.path.empty() && stat((path + "/lock").c_str(), &lock) == 0 &&
         lock.st_dev == folder.lock_device && lock.st_ino == folder.lock_inode;
}

}  // namespace libzap::daemon
