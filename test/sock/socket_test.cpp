#include <gmock/gmock.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <filesystem>

#include "test/harness/memory.hpp"
#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

// Both ends of each connection to the listener.
std::vector<int> sockets_of(const Listener& listener) {
  std::vector<int> sockets;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    std::array<sockaddr_in, 2> ends{};
    socklen_t size = sizeof ends[0];
    if (getpeername(fd, reinterpret_cast<sockaddr*>(&ends.front()), &size) == 0 &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&ends.back()), &size) == 0 &&
        ends[0].sin_family == AF_INET &&
        (ntohs(ends[0].sin_port) == listener.port() ||
         ntohs(ends[1].sin_port) == listener.port())) {
      sockets.push_back(fd);
    }
  }
  return sockets;
}

bool closes_abortively(int socket) {
  linger value{};
  socklen_t size = sizeof value;
  EXPECT_EQ(getsockopt(socket, SOL_SOCKET, SO_LINGER, &value, &size), 0);
  return value.l_onoff != 0;
}

TEST(SockWithinAHost, BothEndsUseReno) {
  Listener listener("sock:127.0.0.1:0");
  const Pair pair(listener);
  std::vector<std::string> algorithms;
  for (const int socket : sockets_of(listener)) {
    std::array<char, 16> name{};
    socklen_t room = name.size() - 1;
    EXPECT_EQ(getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &room), 0);
    algorithms.emplace_back(name.data());
  }
  EXPECT_THAT(algorithms, testing::ElementsAre("reno", "reno"));
}

// An abortive close at the process's exit would lose the message.
TEST(SockClosing, ItStaysAbortiveBetweenWritesButNotAfterAMessage) {
  Listener listener("sock:127.0.0.1:0");
  const Pair pair(listener);
  const Memory theirs(8);
  const Memory source("8 bytes.");
  const Remote remote = share(pair, theirs);
  must(remote.write(source));
  EXPECT_EQ(pair.active->next(ZAP_EVENT_WRITE_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(std::ranges::count_if(sockets_of(listener), closes_abortively), 1);
  must(pair.active->send("done"));
  EXPECT_EQ(pair.active->next(ZAP_EVENT_SEND_COMPLETE).status, ZAP_ERR_OK);
  EXPECT_EQ(std::ranges::count_if(sockets_of(listener), closes_abortively), 0);
}

}  // namespace
}  // namespace libzap::test
