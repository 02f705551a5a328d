#include "transports/shm/socket_name.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <random>
#include <thread>

namespace libzap::shm {
namespace {

bool is_this_host(const SocketAddress& address) {
  if (address.is_loopback() || address.is_wildcard()) {
    return true;
  }
  const Fd probe(socket(address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return probe && bind(probe.get(), address.with_port(0).get(), address.size()) == 0;
}

// Returns whether no server listens on the socket's file. A live server's socket refuses the probe
// for its type, so that server never notices it.
bool is_abandoned_socket(const SocketName& name) {
  const Fd probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), name.get(), name.size()) != 0 && errno == ECONNREFUSED;
}

// Keeps two servers that start at once from each replacing the other's file. The lock is advisory,
// so a server that cannot get it goes on without it.
class FolderLock : Immovable {
 public:
  explicit FolderLock(const std::filesystem::path& file)
      : folder_(open(file.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    constexpr int kMostWaitMs = 200;
    for (int waited = 0; waited < kMostWaitMs && flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 &&
                         errno == EWOULDBLOCK;
         ++waited) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  ~FolderLock() { flock(folder_.get(), LOCK_UN); }

 private:
  Fd folder_;
};

}  // namespace

SocketName::SocketName(const sockaddr* address, socklen_t len) {
  if (address->sa_family == AF_UNIX) {
    std::memcpy(&name_, address, sizeof name_);
    return;
  }
  server_ = SocketAddress(address, len);
  if (!is_this_host(server_.unmapped())) {
    throw Failure(ZAP_ERR_ADDRESS, "shm reaches only this host, and {} is another; use sock",
                  server_.host());
  }
  set_port(server_.port());
}

void SocketName::set_port(std::uint16_t port) {
  server_ = server_.with_port(port);
  const std::size_t length = fmt::format("zap-shm-{}", port).copy(&name_.sun_path[1], 16);
  size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
}

SocketAddress SocketName::client() const {
  if (server_.family() == AF_INET6) {
    return SocketAddress::of(in6addr_loopback, 0);
  }
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  return SocketAddress::of(server_.empty() ? nullptr
                                           : reinterpret_cast<const sockaddr*>(&loopback));
}

Fd open_socket() {
  Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) {
    throw system_failure("");
  }
  return socket;
}

Binding::Binding(zap_link_t link, Fd& socket, const SocketName& name) : link_(link), name_(name) {
  if (socket) {
    lstat(name_.path(), &file_);
    return;
  }
  socket = open_socket();
  if (name_.server().empty()) {
    bind_path(socket);
  } else {
    bind_port(socket);
  }
}

Binding::~Binding() {
  if (struct stat now{}; name_.server().empty() && !zap_tp_socket_is_kept(link_) &&
                         lstat(name_.path(), &now) == 0 && now.st_dev == file_.st_dev &&
                         now.st_ino == file_.st_ino) {
    unlink(name_.path());
  }
}

void Binding::bind_port(const Fd& socket) {
  constexpr unsigned kFirstDynamicPort = 49152;
  constexpr unsigned kDynamicPorts = 16384;
  const bool any = name_.server().port() == 0;
  const unsigned start = any ? std::random_device()() : 0;
  for (unsigned tried = 1;; ++tried) {
    if (any) {
      name_.set_port(
          static_cast<std::uint16_t>(kFirstDynamicPort + (start + tried) % kDynamicPorts));
    }
    if (bind(socket.get(), name_.get(), name_.size()) == 0) {
      return;
    }
    if (!any || errno != EADDRINUSE || tried == kDynamicPorts) {
      throw system_failure("");
    }
  }
}

void Binding::bind_path(const Fd& socket) {
  const FolderLock lock(name_.path());
  if (lstat(name_.path(), &file_) == 0) {
    if (!S_ISSOCK(file_.st_mode)) {
      throw Failure(ZAP_ERR_BUSY, "something other than a socket is there; choose another path");
    }
    if (is_abandoned_socket(name_) && unlink(name_.path()) != 0) {
      throw system_failure("cannot remove the socket that an earlier server left");
    }
  }
  if (bind(socket.get(), name_.get(), name_.size()) != 0) {
    throw errno == ENOENT ? Failure(ZAP_ERR_ADDRESS, "its folder does not exist; create it")
                          : system_failure("");
  }
  lstat(name_.path(), &file_);
}

}  // namespace libzap::shm
