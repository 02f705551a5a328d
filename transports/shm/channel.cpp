#include "transports/shm/channel.hpp"

#include <sys/socket.h>

#include <array>
#include <chrono>
#include <cstring>

#include "support/failure.hpp"
#include "support/users.hpp"

namespace libzap::shm {
namespace {

// One packet, with room for one descriptor.
struct Message : Immovable {
  explicit Message(Packet& packet) : part{&packet, sizeof packet} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));  // with its padding, a second would fit
  }

  iovec part;
  msghdr header{};
  alignas(cmsghdr) std::array<unsigned char, CMSG_SPACE(sizeof(int))> control{};
};

// Returns a user's name. A directory service can be slow, and peers tend to be of one user, so each
// thread caches its last answer for a while.
std::string name_of(uid_t user) {
  using Clock = std::chrono::steady_clock;
  static thread_local struct {
    uid_t user;
    Clock::time_point good_until;
    std::array<char, 257> name;
  } last;
  if (last.user != user || Clock::now() > last.good_until) {
    const auto found = find_user(user);
    if (!found || found->name.size() >= last.name.size()) {
      return std::to_string(user);
    }
    last = {user, Clock::now() + std::chrono::seconds(10), {}};
    found->name.copy(last.name.data(), last.name.size());
  }
  return printable(last.name.data());
}

}  // namespace

void Channel::end() const { shutdown(socket_.get(), SHUT_RDWR); }

int Channel::send(const Packet& packet, const Fd& memory) const {
  Packet copy = packet;
  Message message(copy);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int descriptor = memory.get();
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  if (!memory) {
    message.header.msg_controllen = 0;
  }
  return sendmsg(socket_.get(), &message.header, MSG_NOSIGNAL) >= 0 ? 0 : errno;
}

std::optional<Channel::Received> Channel::receive() {
  Received received;
  Message message(received.packet);
  const ssize_t size = recvmsg(socket_.get(), &message.header, MSG_CMSG_CLOEXEC);
  if (size < 0) {
    // A reset only says that the peer left a packet unread. The peer's own packets, and the end of
    // the stream, still follow.
    if (errno != EAGAIN && errno != EINTR && errno != ECONNRESET) {
      throw system_failure("");
    }
    return std::nullopt;
  }
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    received.memory = Fd(descriptor);
  }
  if (size == 0) {
    hung_up_ = true;
    return std::nullopt;
  }
  if (size != sizeof(Packet)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer does not speak zap's shm protocol");
  }
  return received;
}

std::string Channel::peer_identity() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw system_failure("cannot learn the peer's user");
  }
  return "user:" + name_of(peer.uid);
}

}  // namespace libzap::shm
