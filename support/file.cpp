#include "support/file.hpp"

#include <fcntl.h>
#include <poll.h>

#include <cstdlib>
#include <vector>

#include "support/units.hpp"

namespace libzap {

File File::open(const std::string& path, int flags, mode_t mode) {
  File file(-1, fmt::format("'{}'", path));
  file.fd_ = Fd(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.fd_) {
    throw file.failure((flags & O_CREAT) != 0 ? "cannot create" : "cannot open");
  }
  return file;
}

File File::inherit(int fd, std::string name) {
  File file(fcntl(fd, F_DUPFD_CLOEXEC, 0), std::move(name));
  if (!file.fd_) {
    throw file.failure("cannot use");
  }
  return file;
}

File File::temporary() {
  const std::filesystem::path folder = std::filesystem::temp_directory_path();
  std::string path = folder / "zap-XXXXXX";
  File file(-1, fmt::format("a temporary file in '{}'", folder.string()));
  file.fd_ = Fd(mkostemp(path.data(), O_CLOEXEC));
  if (!file.fd_) {
    throw file.failure("cannot create");
  }
  unlink(path.c_str());
  return file;
}

Failure File::failure(std::string_view what) const {
  const int error = errno;
  return {ZAP_ERR_LOCAL_OPERATION, "{} {}: {}", what, name_, describe_errno(error)};
}

struct stat File::status() const {
  struct stat result{};
  if (fstat(fd(), &result) != 0) {
    throw failure("cannot examine");
  }
  return result;
}

// Handles a failed read or write: waits until it can be tried again, or throws. EAGAIN is possible
// because an inherited descriptor may be non-blocking.
void File::await(short events, std::string_view what) const {
  if (errno != EINTR && errno != EAGAIN) {
    throw failure(what);
  }
  pollfd watched{fd(), events, 0};
  poll(&watched, 1, -1);
}

// `read_some` is like read(2), and also gets how many bytes have been read before.
template <typename ReadSome>
std::size_t File::fill(MutableBytes into, const ReadSome& read_some) const {
  std::size_t done = 0;
  for (ssize_t count = -1; done < into.size() && count != 0;) {
    count = read_some(into.subspan(done), static_cast<off_t>(done));
    if (count < 0) {
      await(POLLIN, "cannot read");
    } else {
      done += static_cast<std::size_t>(count);
    }
  }
  return done;
}

std::size_t File::read(MutableBytes into) const {
  return fill(into, [&](MutableBytes rest, off_t /*done*/) {
    return ::read(fd(), rest.data(), rest.size());
  });
}

std::size_t File::read_at(off_t position, MutableBytes into) const {
  return fill(into, [&](MutableBytes rest, off_t done) {
    return pread(fd(), rest.data(), rest.size(), position + done);
  });
}

std::string File::read_all(std::size_t most) const {
  std::string text(most + 1, '\0');
  text.resize(read({reinterpret_cast<unsigned char*>(text.data()), text.size()}));
  if (text.size() > most) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "{} is over the limit of {}", name_, format_size(most));
  }
  return text;
}

void File::write(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd(), bytes.data(), bytes.size());
    if (count < 0) {
      await(POLLOUT, "cannot write");
    } else {
      bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
  }
}

void File::sync() const {
  if (fsync(fd()) != 0) {
    throw failure("cannot write");
  }
}

void File::seek(off_t offset) const {
  if (lseek(fd(), offset, SEEK_SET) < 0) {
    throw failure("cannot seek in");
  }
}

std::uint64_t File::copy_from(const File& source, std::uint64_t most) const {
  std::vector<unsigned char> buffer(kMiB);
  for (std::uint64_t done = 0;;) {
    const std::size_t count = source.read(
        MutableBytes(buffer).first(std::min<std::uint64_t>(buffer.size(), most - done)));
    write(Bytes(buffer).first(count));
    done += count;
    if (count < buffer.size()) {
      return done;
    }
  }
}

Failure path_failure(std::string_view what, const std::filesystem::path& path, int error) {
  return {ZAP_ERR_LOCAL_OPERATION, "{} '{}': {}", what, path.string(), describe_errno(error)};
}

void sync_folder(const std::filesystem::path& path) {
  File::open(path, O_RDONLY | O_DIRECTORY).sync();
}

void make_folders(const std::filesystem::path& path) {
  std::filesystem::path above = ".";
  for (const std::filesystem::path& part : path) {
    if (mkdir((above / part).c_str(), S_IRWXU) == 0) {
      sync_folder(above);
    } else if (const int error = errno; access((above / part).c_str(), F_OK) != 0) {
      throw path_failure("cannot make the folder", path, error);
    }
    above /= part;
  }
}

}  // namespace libzap
