// tcp-ping-pong [DURATION]: round trips of 64 bytes a second between two processes that poll bare
// TCP sockets over loopback. No library on TCP can answer one request at a time faster.
#include <netinet/tcp.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <cstdio>

#include "support/failure.hpp"
#include "support/fd.hpp"
#include "support/socket_address.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Message = std::array<char, 64>;

int checked(int result) {
  if (result < 0) {
    throw system_failure("cannot set up the sockets");
  }
  return result;
}

std::array<Fd, 2> connected_pair() {
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  SocketAddress address = SocketAddress::of(reinterpret_cast<const sockaddr*>(&loopback));
  socklen_t size = address.size();
  const Fd listener(checked(socket(AF_INET, SOCK_STREAM, 0)));
  checked(bind(listener.get(), address.get(), size));
  checked(listen(listener.get(), 1));
  checked(getsockname(listener.get(), address.get(), &size));
  std::array<Fd, 2> ends{Fd(checked(socket(AF_INET, SOCK_STREAM, 0)))};
  checked(connect(ends[0].get(), address.get(), size));
  ends[1] = Fd(checked(accept(listener.get(), nullptr, nullptr)));
  for (const int on = 1; const Fd& end : ends) {
    checked(setsockopt(end.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
  }
  return ends;
}

bool give(const Fd& end, const Message& message) {
  return send(end.get(), message.data(), message.size(), MSG_NOSIGNAL) == std::ssize(message);
}

bool take(const Fd& end, Message& message) {
  for (std::size_t got = 0; got < message.size();) {
    const ssize_t count = recv(end.get(), &message[got], message.size() - got, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
      return false;
    }
    got += count < 0 ? 0 : static_cast<std::size_t>(count);
  }
  return true;
}

void run(std::chrono::milliseconds length) {
  using Clock = std::chrono::steady_clock;
  auto [near, far] = connected_pair();
  Message message{};
  if (checked(fork()) == 0) {
    near.reset();
    while (take(far, message) && give(far, message)) {
    }
    _exit(0);
  }
  far.reset();
  const auto start = Clock::now();
  double trips = 0;
  for (; Clock::now() - start < length; ++trips) {
    if (!give(near, message) || !take(near, message)) {
      throw Failure(ZAP_ERR_NOT_CONNECTED, "the other process has gone");
    }
  }
  fmt::print("{:.0f}\n", trips / std::chrono::duration<double>(Clock::now() - start).count());
  near.reset();
  wait(nullptr);
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) {
  try {
    libzap::run(libzap::parse_duration(argc == 2 ? argv[1] : "1s"));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Error: %s\n", error.what());
    return 1;
  }
}
