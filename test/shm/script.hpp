#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "test/harness/peer.hpp"
#include "transports/shm/channel.hpp"
#include "transports/shm/rings.hpp"
#include "transports/stream/frame.hpp"

namespace libzap::test {

// A client of shm that does only what a test tells it, and keeps the descriptors that it is sent.
struct ShmScript {
  explicit ShmScript(const std::string& address) {
    sockaddr_un name{AF_UNIX, {}};
    address.substr(address.find('/')).copy(name.sun_path, sizeof name.sun_path - 1);
    must(connect(channel.socket().get(), reinterpret_cast<sockaddr*>(&name), sizeof name) == 0
             ? ZAP_ERR_OK
             : ZAP_ERR_CONNECT);
  }

  void ring() const { std::ignore = channel.send({}); }

  void send(stream::FrameType type) {
    auto bytes = stream::encode_greeting(type, {}, 0);
    const iovec part{bytes.data(), bytes.size()};
    rings.write({&part, 1});
    ring();
  }

  void request() {
    std::ignore = channel.send(shm::kOurHello, memory);
    send(stream::FrameType::kConnect);
  }

  void acknowledge() {
    wait_for([&] { return segment.theirs().written > 0; }, "the accept");
    send(stream::FrameType::kAcknowledged);
  }

  shm::Channel::Received next_offer() {
    std::optional<shm::Channel::Received> arrival;
    wait_for(
        [&] {
          return (arrival = channel.receive()) && arrival->packet.kind == shm::Packet::Kind::kOffer;
        },
        "an offer");
    return std::move(arrival).value_or(shm::Channel::Received());
  }

  void await_hang_up() {
    wait_for([&] { return !channel.receive() && channel.hung_up(); }, "the server to hang up");
  }

  shm::Channel channel{Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0))};
  Fd memory = create_sealed_memory("script", shm::Segment::kSize);
  shm::Segment segment{memory, true};
  shm::Rings rings{segment.ours(), segment.theirs()};
};

}  // namespace libzap::test
