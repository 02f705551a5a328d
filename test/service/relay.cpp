#include "test/service/relay.hpp"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <poll.h>

#include <array>

#include "test/harness/peer.hpp"

namespace libzap::test {
namespace {

constexpr int kPollMs = 10;

sockaddr_in loopback(std::uint16_t port) {
  return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
}

Fd new_socket() { return Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

}  // namespace

std::uint16_t port_number_of(const std::string& address) {
  return std::stoi(address.substr(address.rfind(':') + 1));
}

std::uint16_t port_number_of(const Fd& socket) {
  sockaddr_in place{};
  socklen_t size = sizeof place;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&place), &size);
  return ntohs(place.sin_port);
}

Fd listen_on_loopback() {
  Fd listener = new_socket();
  const sockaddr_in place = loopback(0);
  EXPECT_EQ(bind(listener.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place), 0);
  EXPECT_EQ(listen(listener.get(), SOMAXCONN), 0);
  return listener;
}

Fd connect_on_loopback(std::uint16_t port) {
  Fd socket = new_socket();
  const sockaddr_in place = loopback(port);
  return connect(socket.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0
             ? std::move(socket)
             : Fd();
}

Relay::Relay(const std::string& server)
    : server_port_(port_number_of(server)),
      listener_(listen_on_loopback()),
      address_("sock:127.0.0.1:" + std::to_string(port_number_of(listener_))) {
  thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
}

void Relay::cut(Cut when) {
  cut_ = when;
  wait_for([this] { return cut_ != Cut::kNow; }, "the link to be cut");
}

void Relay::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (pollfd arrival{listener_.get(), POLLIN, 0}; poll(&arrival, 1, kPollMs) > 0) {
      if (const Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)); !down_) {
        carry(client, stop);
      }
      cut_ = Cut::kNone;
    }
  }
}

// Returns false at the end of either stream.
bool Relay::forward(int from, int to) {
  std::array<char, 65536> bytes{};
  const ssize_t count = recv(from, bytes.data(), bytes.size(), 0);
  carried_ += std::max<ssize_t>(count, 0);
  return count > 0 && send(to, bytes.data(), count, MSG_NOSIGNAL) == count;
}

void Relay::carry(const Fd& client, const std::stop_token& stop) {
  const Fd server = connect_on_loopback(server_port_);
  bool open = static_cast<bool>(server);
  while (open && !stop.stop_requested() && cut_ != Cut::kNow) {
    std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
    poll(ends.data(), ends.size(), kPollMs);
    if (ends[0].revents != 0) {
      open = cut_ != Cut::kAtNextRequest && forward(client.get(), server.get());
    }
    if (open && ends[1].revents != 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(slow_ ? kPollMs : 0));
      open = cut_ != Cut::kAtNextReply && forward(server.get(), client.get());
    }
  }
}

}  // namespace libzap::test
