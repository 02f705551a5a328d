#include "daemon/store/disk/state_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <map>

#include "support/replacement.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFinished = ".zap";
constexpr std::string_view kUnfinished = ".zap.tmp";
constexpr std::string_view kRenaming = ".renaming";
constexpr std::size_t kDigits = 20;  // of each number in a reservation
constexpr std::string_view kLastStop = "last-stop";
constexpr std::string_view kMovingFrom = "moving-from";

decltype(Saved::file) stamp_of(const struct stat& file) {
  return {file.st_dev, file.st_ino, static_cast<std::uint64_t>(file.st_size),
          static_cast<std::uint64_t>(file.st_mtim.tv_sec),
          static_cast<std::uint64_t>(file.st_mtim.tv_nsec)};
}

// The region is its own cache.
void finish_with(const File& file, Saved& saved) {
  saved.file = stamp_of(file.status());
  posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace

void StateFolder::create_and_lock() {
  make_folders(path_);
  const File& lock = lock_.emplace(File::open(path_ / "lock", O_RDWR | O_CREAT));
  if (flock(lock.fd(), LOCK_EX | LOCK_NB) != 0) {
    throw errno == EWOULDBLOCK
        ? Failure(ZAP_ERR_BUSY, "the state folder '{}' is locked by another zapd", path_.string())
        : lock.failure("cannot lock");
  }
  for (const std::string& file : files_ending(kUnfinished)) {
    unlink(file.c_str());
  }
  for (const std::string& note : files_ending(kRenaming)) {
    finish_rename(note);
  }
}

std::vector<std::string> StateFolder::files_ending(std::string_view suffix) const {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(path_, error)) {
    if (entry.path().string().ends_with(suffix)) {
      files.push_back(entry.path());
    }
  }
  if (error && error.value() != ENOENT) {
    throw path_failure("cannot read the state folder", path_, error.value());
  }
  std::ranges::sort(files);
  return files;
}

// The first part is for people. The hash tells names apart, whatever the file system folds.
std::string StateFolder::file_of(const std::string& name) const {
  constexpr std::size_t kLongestHint = 48;
  std::string hint = name.substr(0, kLongestHint);
  const auto is_plain = [](char letter) {
    return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  std::ranges::replace_if(hint, std::not_fn(is_plain), '_');
  const XXH128_hash_t hash = XXH3_128bits(name.data(), name.size());
  return path_ / fmt::format("{}-{:016x}{:016x}{}", hint, hash.high64, hash.low64, kFinished);
}

bool StateFolder::has_checkpoint(const std::string& name) const {
  return access(file_of(name).c_str(), F_OK) == 0;
}

// Without this file, a handle may only be warned of a loss that has not happened.
std::vector<CleanStop> StateFolder::clean_stops() const {
  try {
    const File file = File::open(path_ / kLastStop, O_RDONLY);
    const auto size = static_cast<std::size_t>(file.status().st_size);
    return region::decode<std::vector<CleanStop>>(file.read_all(size));
  } catch (const Failure&) {
    return {};
  }
}

void StateFolder::save_clean_stops(const std::vector<CleanStop>& stops) const {
  const fs::path target = path_ / kLastStop;
  Replacement next(target, target.string().append(kUnfinished), S_IRUSR | S_IWUSR);
  next.file().write(region::bytes_of(region::encode(stops)));
  next.commit();
  sync_folder(path_);
}

std::vector<Checkpoint> StateFolder::survey(const std::set<std::string>& known) const {
  std::map<std::string, std::vector<std::uint64_t>> intact;
  for (CleanStop& stop : clean_stops()) {
    intact[stop.seal] = std::move(stop.intact);
  }
  std::vector<Checkpoint> headers;
  for (const std::string& file : files_ending(kFinished)) {
    if (known.contains(file)) {
      continue;
    }
    Saved saved = read_headers(File::open(file, O_RDONLY));
    if ((saved.header.spec.flags & ZAP_REGION_PERSIST) == 0) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "'{}' is a backup of a region that is not persistent; move it away, and use "
                    "zapctl restore",
                    file);
    }
    if (auto found = intact.extract(std::string(saved.seal.begin(), saved.seal.end()))) {
      saved.header.intact = std::move(found.mapped());
    }
    const std::string& name = headers.emplace_back(std::move(saved.header)).spec.name;
    if (file != file_of(name) && has_checkpoint(name)) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "'{}' is a second checkpoint of the region '{}', beside '{}'; move it away",
                    file, name, file_of(name));
    }
    if (file != file_of(name)) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "the checkpoint '{}' is of the region '{}', and so must be named '{}'", file,
                    name, file_of(name));
    }
  }
  return headers;
}

Saved StateFolder::load(const std::string& name, MutableBytes into) const {
  const File file = File::open(file_of(name), O_RDONLY);
  Saved saved = read_checkpoint(file, into);
  finish_with(file, saved);
  return saved;
}

bool StateFolder::still_has(const Saved& saved) const {
  struct stat now{};
  return stat(file_of(saved.header.spec.name).c_str(), &now) == 0 && stamp_of(now) == saved.file;
}

// A second link to the file may be a backup, which must stay as it is.
bool StateFolder::may_append(const Saved& saved) const {
  const std::string path = file_of(saved.header.spec.name);
  struct stat now{};
  return saved.end != 0 && stat(path.c_str(), &now) == 0 && now.st_nlink == 1 &&
         access(path.c_str(), W_OK) == 0;
}

void StateFolder::sync(Saved& saved) const {
  if (!saved.is_synced) {
    const fs::path target = follow_links(file_of(saved.header.spec.name));
    File::open(target, O_RDONLY).sync();
    sync_folder(target.parent_path());
    saved.is_synced = true;
  }
}

// An operator may have put a link in the checkpoint's place, to keep it on another disk.
Saved StateFolder::replace(const Checkpoint& header, Bytes live,
                           const region::BlockSet& blocks) const {
  const fs::path target = follow_links(file_of(header.spec.name));
  Replacement next(target, target.string().append(kUnfinished.substr(kFinished.size())),
                   S_IRUSR | S_IWUSR);
  Saved saved = write_checkpoint(next.file(), header, live, blocks);
  next.commit();
  finish_with(next.file(), saved);
  sync_folder(target.parent_path());
  return saved;
}

// After a failure the file takes no other record, as somebody may be copying the unfinished one.
void StateFolder::append(Saved& saved, const Checkpoint& header, Bytes live,
                         const region::BlockSet& blocks) const {
  sync(saved);
  const File file = File::open(file_of(header.spec.name), O_WRONLY);
  try {
    saved = append_checkpoint(file, saved, header, live, blocks);
  } catch (const std::exception&) {
    if (ftruncate(file.fd(), static_cast<off_t>(std::exchange(saved.end, 0))) == 0) {
      finish_with(file, saved);
    }
    throw;
  }
  finish_with(file, saved);
}

std::string StateFolder::reservation_file_of(const std::string& name) const {
  return fs::path(file_of(name)).replace_extension(".generation");
}

// A crash can leave the file empty, before any generation has relied on it.
Reservation StateFolder::reservation_of(const std::string& name) const {
  const std::string path = reservation_file_of(name);
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    return {};
  }
  const std::string text = File::open(path, O_RDONLY).read_all(kKiB);
  if (text.empty()) {
    return {};
  }
  if (text.size() == 2 * (kDigits + 1)) {
    const auto ceiling = parse_number(text.substr(0, kDigits));
    const auto series = parse_number(text.substr(kDigits + 1, kDigits));
    if (ceiling && series && *ceiling <= INT64_MAX) {
      return {*ceiling, *series};
    }
  }
  throw Failure(ZAP_ERR_LOCAL_OPERATION,
                "'{}' is damaged; remove it, and generations of '{}' that were used after its "
                "checkpoint may be used again",
                path, name);
}

// In place, within one sector, so that it is atomic and works on a full disk.
void StateFolder::save_reservation(const std::string& name, const Reservation& reservation) const {
  const File file = File::open(reservation_file_of(name), O_WRONLY | O_CREAT);
  const bool is_new = file.status().st_size == 0;
  file.write(region::bytes_of(
      fmt::format("{1:0{0}} {2:0{0}}\n", kDigits, reservation.ceiling, reservation.series)));
  file.sync();
  if (is_new) {
    sync_folder(path_);
  }
}

void StateFolder::erase(const std::string& name) const {
  const fs::path link = file_of(name);
  const fs::path target = follow_links(link);
  for (const fs::path& file : {link, target, fs::path(reservation_file_of(name))}) {
    if (unlink(file.c_str()) != 0 && errno != ENOENT) {
      throw path_failure("cannot remove", file);
    }
  }
  sync_folder(path_);
}

void StateFolder::begin_move(const std::string& from) const {
  if (!from.empty()) {
    const fs::path note = path_ / kMovingFrom;
    Replacement next(note, note.string().append(kUnfinished), S_IRUSR | S_IWUSR);
    next.file().write(region::bytes_of(from));
    next.commit();
    sync_folder(path_);
  }
}

void StateFolder::end_move() const {
  if (unlink((path_ / kMovingFrom).c_str()) == 0) {
    sync_folder(path_);
  }
}

bool StateFolder::is_being_filled() const {
  return access((path_ / kMovingFrom).c_str(), F_OK) == 0;
}

void StateFolder::check_move_has_ended() const {
  if (const fs::path note = path_ / kMovingFrom; is_being_filled()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION,
                  "zapd did not finish moving its checkpoints from '{}' to '{}'; copy the files "
                  "that are missing, and remove '{}'",
                  File::open(note, O_RDONLY).read_all(PATH_MAX), path_.string(), note.string());
  }
}

fs::path StateFolder::rename_file_of(const std::string& name) const {
  return fs::path(file_of(name)).replace_extension(kRenaming);
}

void StateFolder::begin_rename(const std::string& name, const std::string& new_name) const {
  const fs::path note = rename_file_of(name);
  Replacement next(note, note.string().append(kUnfinished), S_IRUSR | S_IWUSR);
  next.file().write(region::bytes_of(name + "\n" + new_name));
  next.commit();
  sync_folder(path_);
}

void StateFolder::end_rename(const std::string& name) const { finish_rename(rename_file_of(name)); }

void StateFolder::finish_rename(const fs::path& note) const {
  const std::string names = File::open(note, O_RDONLY).read_all(kKiB);
  const std::size_t line_break = names.find('\n');
  if (line_break != std::string::npos && has_checkpoint(names.substr(line_break + 1))) {
    erase(names.substr(0, line_break));
  }
  if (unlink(note.c_str()) != 0) {
    throw path_failure("cannot remove", note);
  }
  sync_folder(path_);
}

}  // namespace libzap::daemon
