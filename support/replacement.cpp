#include "support/replacement.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

namespace libzap {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAccessControlList = "system.posix_acl_access";

void copy_extended_attributes(const fs::path& from, const File& to) {
  // The new file may have inherited an ACL from its folder.
  fremovexattr(to.fd(), kAccessControlList);
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t end = listxattr(from.c_str(), names.data(), names.size());
  for (std::size_t at = 0; std::cmp_less(at, end); at = names.find('\0', at) + 1) {
    const char* name = &names[at];
    const ssize_t size = getxattr(from.c_str(), name, value.data(), value.size());
    // Capabilities are granted to a program's content, and a write in place would drop them too.
    if (size >= 0 && std::string_view(name) != "security.capability") {
      fsetxattr(to.fd(), name, value.data(), static_cast<std::size_t>(size), 0);
    }
  }
}

// Only root may change a file's owner. If the group cannot be kept either, the new group gets no
// more rights than other users have.
void copy_attributes(const fs::path& from, const File& to) {
  struct stat old{};
  if (stat(from.c_str(), &old) != 0) {
    return;
  }
  mode_t mode = old.st_mode & ACCESSPERMS;
  if (fchown(to.fd(), old.st_uid, old.st_gid) != 0 &&
      fchown(to.fd(), static_cast<uid_t>(-1), old.st_gid) != 0) {
    mode &= ~mode_t{S_IRWXG} | (mode & S_IRWXO) << 3U;
  }
  copy_extended_attributes(from, to);
  fchmod(to.fd(), mode);
}

}  // namespace

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code no_link;
    const fs::path next = fs::read_symlink(path, no_link);
    if (struct statfs system{}; no_link || (statfs(folder_of(path).c_str(), &system) == 0 &&
                                            system.f_type == PROC_SUPER_MAGIC)) {
      return path;
    }
    path = folder_of(path) / next;
  }
  throw path_failure("cannot create", path, ELOOP);
}

Replacement::Replacement(fs::path target, fs::path temporary, mode_t mode)
    : target_(std::move(target)),
      temporary_(std::move(temporary)),
      file_(create(access(target_.c_str(), F_OK) == 0 ? S_IRUSR | S_IWUSR : mode)) {}

// Prefers a file without a name, which leaves nothing behind when the process is killed. Not every
// file system supports such files, and naming one later needs /proc.
File Replacement::create(mode_t mode) {
  const std::string name = fmt::format("'{}'", target_.string());
  int fd = access("/proc/self/fd", F_OK) != 0
               ? -1
               : open(folder_of(target_).c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (fd < 0) {
    unlink(temporary_.c_str());
    fd = open(temporary_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    named_ = fd >= 0;
  }
  return fd >= 0 ? File(fd, name) : throw path_failure("cannot create", target_);
}

Replacement::~Replacement() {
  if (named_) {
    unlink(temporary_.c_str());
  }
}

void Replacement::commit() {
  file_.sync();  // This is the slow part, so it comes before the file gets a name.
  if (!named_) {
    unlink(temporary_.c_str());
    named_ = linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file_.fd()).c_str(), AT_FDCWD,
                    temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!named_) {
      throw file_.failure("cannot replace");
    }
  }
  copy_attributes(target_, file_);
  file_.sync();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) {
    throw file_.failure("cannot replace");
  }
  named_ = false;
}

}  // namespace libzap
