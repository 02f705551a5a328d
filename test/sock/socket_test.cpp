#include <gmock/gmock.h>
#include <netinet/tcp.h>

#include <filesystem>

#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

TEST(SockWithinAHost, BothEndsUseReno) {
  Listener listener("sock:127.0.0.1:0");
  const Pair pair(listener);
  const int port = std::stoi(listener.address().substr(listener.address().rfind(':') + 1));
  std::vector<std::string> algorithms;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    std::array<sockaddr_in, 2> ends{};
    std::array<char, 16> name{};
    socklen_t size = sizeof ends[0];
    socklen_t room = name.size() - 1;
    if (getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name.data(), &room) == 0 &&
        getpeername(fd, reinterpret_cast<sockaddr*>(&ends.front()), &size) == 0 &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&ends.back()), &size) == 0 &&
        (ntohs(ends[0].sin_port) == port || ntohs(ends[1].sin_port) == port)) {
      algorithms.emplace_back(name.data());
    }
  }
  EXPECT_THAT(algorithms, testing::ElementsAre("reno", "reno"));
}

}  // namespace
}  // namespace libzap::test
