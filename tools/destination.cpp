#include "tools/destination.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <climits>
#include <csignal>

#include "cli/program.hpp"
#include "protocol/key.hpp"

namespace libzap::tools {
namespace {

namespace fs = std::filesystem;

std::array<char, PATH_MAX> unfinished_file;

void remove_on_signal(const std::string& path) {
  unfinished_file = {};
  path.copy(unfinished_file.data(), unfinished_file.size() - 1);
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    unlink(unfinished_file.data());
    raise(signal);
  };
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    if (struct sigaction old{};
        sigaction(signal, nullptr, &old) == 0 && old.sa_handler != SIG_IGN) {
      sigaction(signal, &action, nullptr);
    }
  }
}

// Returns the descriptor that a path such as /dev/stdout stands for. Writing to that descriptor
// keeps the file position that the shell has chosen.
std::optional<int> standard_stream_at(const fs::path& target) {
  std::error_code ignored;
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (target.filename() == std::to_string(fd) &&
        fs::equivalent(folder_of(target), "/proc/self/fd", ignored)) {
      return fd;
    }
  }
  return std::nullopt;
}

bool is_kernel_file_system(const fs::path& folder) {
  struct statfs system{};
  return statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

// Returns the reason why no other file can be renamed to `target`, or null if one can.
const char* obstacle_to_replacing(const fs::path& target) {
  struct statx file{};
  struct stat folder{};
  statx(AT_FDCWD, target.c_str(), 0, STATX_UID, &file);
  stat(folder_of(target).c_str(), &folder);
  if ((file.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return "it is a mount point";
  }
  if (faccessat(AT_FDCWD, folder_of(target).c_str(), W_OK, AT_EACCESS) != 0) {
    return "its folder cannot be written";
  }
  const uid_t user = geteuid();
  return (folder.st_mode & S_ISVTX) != 0 && user != 0 && user != file.stx_uid &&
                 user != folder.st_uid
             ? "it is another user's"
             : nullptr;
}

// A network file system reports a failed write when a descriptor is closed.
void check_close(const File& file) {
  if (close(dup(file.fd())) != 0) {
    throw file.failure("cannot write");
  }
}

}  // namespace

Destination::Destination(std::string path) : path_(std::move(path)) {
  std::signal(SIGXFSZ, SIG_IGN);
  const fs::path target = follow_links(path_);
  if (const auto fd = standard_stream_at(target)) {
    stream_ = File::inherit(*fd, fmt::format("'{}'", path_));
    return;
  }
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) {
      stream_ = File::open(path_, O_WRONLY);
      return;
    }
    if (faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) {
      throw path_failure("cannot write", path_);
    }
    if (is_kernel_file_system(folder_of(target))) {
      spool_ = File::temporary();
      return;
    }
    if (const char* obstacle = obstacle_to_replacing(target)) {
      cli::say("Warning", fmt::format("'{}' cannot be replaced, as {}; it will be overwritten once "
                                      "all of the data has arrived",
                                      path_, obstacle));
      spool_ = File::temporary();
      return;
    }
  }
  const fs::path temporary = folder_of(target) / fmt::format(".zapctl-{:x}", region::random_id());
  remove_on_signal(temporary);
  replacement_.emplace(target, temporary, DEFFILEMODE);
}

const File& Destination::file() const {
  if (replacement_) {
    return replacement_->file();
  }
  return stream_ ? *stream_ : spool_.value();  // NOLINT(bugprone-unchecked-optional-access)
}

void Destination::overwrite_in_place(const File& content) const {
  const File target = File::open(path_, O_WRONLY);
  const off_t size = content.status().st_size;
  if (size > 0 && fallocate(target.fd(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    throw target.failure("cannot write");
  }
  content.seek(0);
  if (ftruncate(target.fd(), static_cast<off_t>(target.copy_from(content))) != 0) {
    throw target.failure("cannot write");
  }
  check_close(target);
}

void Destination::commit() {
  if (replacement_) {
    replacement_->commit();
  } else if (spool_) {
    overwrite_in_place(*spool_);
  } else {
    check_close(file());
  }
}

}  // namespace libzap::tools
