#include "daemon/store/state_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <functional>

namespace libzap::daemon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFinished = ".zap";
constexpr std::string_view kUnfinished = ".zap.tmp";

Failure folder_failure(std::string_view what, const fs::path& path, int error = errno) {
  return {ZAP_ERR_LOCAL_OPERATION, "{} '{}': {}", what, path.string(), describe_errno(error)};
}

void sync_folder(const fs::path& path) { File::open(path, O_RDONLY | O_DIRECTORY).sync(); }

void make_folders(const fs::path& path) {
  fs::path above = ".";
  for (const fs::path& part : path) {
    if (mkdir((above / part).c_str(), S_IRWXU) == 0) {
      sync_folder(above);
    } else if (const int error = errno; access((above / part).c_str(), F_OK) != 0) {
      throw folder_failure("cannot make the state folder", path, error);
    }
    above /= part;
  }
}

}  // namespace

void StateFolder::claim() {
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
    throw folder_failure("cannot read the state folder", path_, error.value());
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

bool StateFolder::holds(const std::string& name) const {
  return access(file_of(name).c_str(), F_OK) == 0;
}

std::vector<Checkpoint> StateFolder::survey() const {
  std::vector<Checkpoint> heads;
  for (const std::string& file : files_ending(kFinished)) {
    const std::string& name =
        heads.emplace_back(Checkpoint::read_head(File::open(file, O_RDONLY))).order.name;
    if (file != file_of(name)) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "the checkpoint '{}' is of the region '{}', and so must be named '{}'", file,
                    name, file_of(name));
    }
  }
  return heads;
}

Checksum StateFolder::load(const std::string& name, MutableBytes into) const {
  const File file = File::open(file_of(name), O_RDONLY);
  const Checkpoint head = Checkpoint::read_head(file);
  if (head.order.size > into.size()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "the checkpoint {} has just changed", file.name());
  }
  const Checksum sum = head.read_data(file, into);
  posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED);
  return sum;
}

Checksum StateFolder::save(const Checkpoint& head, Bytes live) const {
  const std::string finished = file_of(head.order.name);
  const std::string unfinished = finished + std::string(kUnfinished.substr(kFinished.size()));
  const File file = File::open(unfinished, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    const Checksum sum = head.write(file, live);
    file.sync();
    posix_fadvise(file.fd(), 0, 0, POSIX_FADV_DONTNEED);  // the region is its own cache
    if (rename(unfinished.c_str(), finished.c_str()) != 0) {
      throw file.failure("cannot rename");
    }
    sync_folder(path_);
    return sum;
  } catch (...) {
    unlink(unfinished.c_str());
    throw;
  }
}

void StateFolder::erase(const std::string& name) const {
  const std::string file = file_of(name);
  if (unlink(file.c_str()) != 0 && errno != ENOENT) {
    throw folder_failure("cannot remove", file);
  }
  sync_folder(path_);
}

}  // namespace libzap::daemon
