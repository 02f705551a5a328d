#include "support/file.hpp"

#include <fcntl.h>
#include <poll.h>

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

// After a call has failed. An inherited descriptor may be one that does not block.
void File::await(short events, std::string_view what) const {
  if (errno != EINTR && errno != EAGAIN) {
    throw failure(what);
  }
  pollfd watched{fd(), events, 0};
  poll(&watched, 1, -1);
}

std::size_t File::read(MutableBytes into) const {
  std::size_t done = 0;
  for (ssize_t count = -1; done < into.size() && count != 0;) {
    count = ::read(fd(), into.data() + done, into.size() - done);
    if (count < 0) {
      await(POLLIN, "cannot read");
    } else {
      done += static_cast<std::size_t>(count);
    }
  }
  return done;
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

}  // namespace libzap
