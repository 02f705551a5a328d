// bare-tcp SIZE WINDOW DURATION: what TCP over loopback can do between two processes that poll it.
// A request of 64 bytes is answered with SIZE bytes, and WINDOW of them are under way. It prints
// the answers a second. Small ones travel together. Large ones are spliced from one buffer, so only
// the receiver copies them.
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <vector>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/fd.hpp"
#include "support/socket_address.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

constexpr std::size_t kRequestSize = 64;
constexpr std::size_t kMinSpliceSize = 64 * kKiB;

int checked(int result) {
  if (result < 0) {
    throw system_failure("cannot set up the sockets");
  }
  return result;
}

// Returns both ends of a loopback connection. They use Reno, because it does not pace what it
// sends.
std::array<Fd, 2> connected_pair() {
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  SocketAddress address = SocketAddress::of(reinterpret_cast<const sockaddr*>(&loopback));
  socklen_t size = address.size();
  const Fd listener(checked(socket(AF_INET, SOCK_STREAM, 0)));
  std::array<Fd, 2> ends{Fd(checked(socket(AF_INET, SOCK_STREAM, 0)))};
  for (const int on = 1; const int each : {listener.get(), ends[0].get()}) {
    checked(setsockopt(each, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
    checked(setsockopt(each, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno"));
  }
  checked(bind(listener.get(), address.get(), size));
  checked(listen(listener.get(), 1));
  checked(getsockname(listener.get(), address.get(), &size));
  checked(connect(ends[0].get(), address.get(), size));
  ends[1] = Fd(checked(accept(listener.get(), nullptr, nullptr)));
  return ends;
}

bool send_all(const Fd& end, Bytes bytes) {
  return send(end.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

bool splice_all(const Fd& end, const std::array<int, 2>& pipe, MutableBytes bytes) {
  while (!bytes.empty()) {
    const iovec part{bytes.data(), bytes.size()};
    const ssize_t spliced = vmsplice(pipe[1], &part, 1, 0);
    if (spliced <= 0 || splice(pipe[0], nullptr, end.get(), nullptr,
                               static_cast<std::size_t>(spliced), 0) != spliced) {
      return false;
    }
    bytes = bytes.subspan(static_cast<std::size_t>(spliced));
  }
  return true;
}

bool receive_all(const Fd& end, MutableBytes buffer) {
  while (!buffer.empty()) {
    const ssize_t count = recv(end.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) {
      return false;
    }
    buffer = buffer.subspan(count < 0 ? 0 : static_cast<std::size_t>(count));
  }
  return true;
}

void run(std::size_t size, std::size_t window, std::chrono::milliseconds length) {
  using Clock = std::chrono::steady_clock;
  auto [client, server] = connected_pair();
  const std::size_t batch = size < kMinSpliceSize ? window : 1;
  std::vector<unsigned char> requests(kRequestSize * batch, 1);
  std::vector<unsigned char> answers(size * batch, 1);
  std::array<int, 2> pipe{};
  checked(pipe2(pipe.data(), 0));
  checked(fcntl(pipe[1], F_SETPIPE_SZ, kMiB / 4));
  if (checked(fork()) == 0) {
    client.reset();
    std::signal(SIGPIPE, SIG_IGN);
    while (
        receive_all(server, requests) &&
        (size < kMinSpliceSize ? send_all(server, answers) : splice_all(server, pipe, answers))) {
    }
    _exit(0);
  }
  server.reset();
  const auto start = Clock::now();
  std::size_t answered = 0;
  for (std::size_t asked = batch; Clock::now() - start < length; asked += batch) {
    answered += asked < window ? 0 : batch;
    if (!send_all(client, requests) || (asked >= window && !receive_all(client, answers))) {
      throw Failure(ZAP_ERR_NOT_CONNECTED, "the other process has gone");
    }
  }
  const std::chrono::duration<double> taken = Clock::now() - start;
  fmt::print("{:.0f}\n", static_cast<double>(answered) / taken.count());
  client.reset();
  wait(nullptr);
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) {
  try {
    if (argc != 4) {
      throw libzap::Failure(ZAP_ERR_PARAMETER, "the arguments are SIZE WINDOW DURATION");
    }
    libzap::run(libzap::parse_size(argv[1]), libzap::parse_size(argv[2]),
                libzap::parse_duration(argv[3]));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "Error: %s\n", error.what());
    return 1;
  }
}
