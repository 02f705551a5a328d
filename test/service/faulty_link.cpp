#include "test/service/faulty_link.hpp"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>

#include "test/service/relay.hpp"

namespace libzap::test {
namespace {

constexpr int kPollMs = 10;
constexpr std::size_t kChunk = 65536;

// Returns false at the end of the stream.
bool receive(const Fd& from, std::string& onto) {
  std::array<char, kChunk> bytes{};
  const ssize_t count = recv(from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  onto.append(bytes.data(), std::max<ssize_t>(count, 0));
  return count > 0 || (count < 0 && errno == EAGAIN);
}

// Returns how many bytes have gone. Those for an end that has left are dropped.
std::size_t send_some(const Fd& to, std::string& from) {
  const ssize_t count =
      send(to.get(), from.data(), std::min(from.size(), kChunk), MSG_DONTWAIT | MSG_NOSIGNAL);
  const std::size_t gone = count >= 0 ? count : (errno == EAGAIN ? 0 : from.size());
  from.erase(0, gone);
  return gone;
}

}  // namespace

struct FaultyLink::Passage {
  Fd client;
  Fd server;
  std::string requests{};
  std::string replies{};
  bool has_server_left = false;
};

FaultyLink::FaultyLink(const std::string& server)
    : server_port_(port_number_of(server)), listener_(listen_on_loopback()) {
  address_ = server.substr(0, server.find(':')) +
             ":127.0.0.1:" + std::to_string(port_number_of(listener_));
  thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
}

void FaultyLink::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (pollfd arrival{listener_.get(), POLLIN, 0}; poll(&arrival, 1, kPollMs) > 0) {
      if (Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
          state_ != State::kCut) {
        carriers_.emplace_back(
            [this, own = std::move(client)](const std::stop_token& own_stop) mutable {
              carry(std::move(own), own_stop);
            });
      }
    }
  }
}

// Waits a moment for either end, and takes what they have sent.
void FaultyLink::take_in(Passage& passage, bool has_fault) {
  const auto events = [&](const std::string& from_it, const std::string& to_it) {
    return static_cast<short>((from_it.size() < (has_fault ? 16 : 2) * kChunk ? POLLIN : 0) |
                              (!to_it.empty() && !has_fault ? POLLOUT : 0));
  };
  std::array<pollfd, 2> ends{{{passage.client.get(), events(passage.requests, passage.replies), 0},
                              {passage.has_server_left ? -1 : passage.server.get(),
                               events(passage.replies, passage.requests), 0}}};
  poll(ends.data(), ends.size(), kPollMs);
  const std::size_t before = passage.requests.size();
  if ((ends[0].revents & ~POLLOUT) != 0 && !receive(passage.client, passage.requests)) {
    passage.client = {};
  }
  kept_ += passage.requests.size() - before;
  if ((ends[1].revents & ~POLLOUT) != 0 && !receive(passage.server, passage.replies)) {
    passage.has_server_left = true;
  }
}

// Returns false once one end has left, and the other has had all its bytes.
bool FaultyLink::deliver(Passage& passage) {
  const std::size_t requested = send_some(passage.server, passage.requests);
  kept_ -= requested;
  carried_ += requested + send_some(passage.client, passage.replies);
  return (passage.client || !passage.requests.empty()) &&
         (!passage.has_server_left || !passage.replies.empty());
}

void FaultyLink::carry(Fd client, const std::stop_token& stop) {
  Passage passage{std::move(client), connect_on_loopback(server_port_)};
  for (const Fd* end : {&passage.client, &passage.server}) {
    const int on = 1;
    setsockopt(end->get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }
  for (bool is_open = static_cast<bool>(passage.server); is_open && !stop.stop_requested();) {
    const auto has_fault = [this] { return state_ >= State::kSilent; };
    take_in(passage, has_fault());
    if (state_ == State::kCut) {
      passage.client = {};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(state_ == State::kSlow ? kPollMs : 0));
    is_open = has_fault() || deliver(passage);
  }
  kept_ -= passage.requests.size();
}

}  // namespace libzap::test
