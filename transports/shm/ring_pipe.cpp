#include "transports/shm/ring_pipe.hpp"

namespace libzap::shm {

RingPipe::Shared::Shared(zap_link_t link, const Fd& memory, bool active,
                         std::shared_ptr<const Channel> channel)
    : segment(std::make_shared<Segment>(memory, active)),
      rings(segment->ours(), segment->theirs()),
      views(link, *segment),
      offers(std::make_unique<Offers>(segment, std::move(channel))) {}

RingPipe::RingPipe(zap_link_t link, Fd accepted)
    : link_(link), channel_(std::make_shared<Channel>(std::move(accepted))) {
  identify(link_, channel_->peer_identity());
  watch(link_, channel_->socket().get(), ZAP_TP_READABLE);
}

// The pipe connects later, from the link's thread, so that a refusal is an event, as on any other
// transport.
RingPipe::RingPipe(zap_link_t link, const SocketName& server)
    : link_(link),
      channel_(std::make_shared<Channel>(open_socket())),
      server_(std::make_unique<SocketName>(server)) {}

RingPipe::~RingPipe() {
  channel_->end();
  if (shared_) {
    attempt([&] { Offers::dispose(std::move(shared_->offers)); }, zap_tp_error);
  }
}

void RingPipe::dial() {
  constexpr unsigned kRetryMs = 5;
  if (connect(channel_->socket().get(), server_->get(), server_->size()) != 0) {
    // The server's backlog is full, and no event tells when it has room.
    if (errno == EAGAIN) {
      zap_tp_timer(link_, kRetryMs);
      return;
    }
    if (errno == EACCES) {
      throw Failure(ZAP_ERR_REMOTE_PERMISSION,
                    "Permission denied; this user needs to write the socket, which mode= allows");
    }
    throw errno == EPROTOTYPE ? Failure(ZAP_ERR_CONNECT, "that socket is not a zap server's")
                              : system_failure("", errno == ENOENT ? ECONNREFUSED : errno);
  }
  server_.reset();
  identify(link_, channel_->peer_identity());
  watch(link_, channel_->socket().get(), ZAP_TP_READABLE);
  const Fd memory = create_sealed_memory("zap-rings", Segment::kSize);
  shared_ = std::make_unique<Shared>(link_, memory, true, channel_);
  // If the server has already hung up, the next read says so.
  if (const int error = channel_->send(kOurHello, memory);
      error != 0 && error != EPIPE && error != ECONNRESET) {
    throw system_failure("cannot pass the rings to the peer", error);
  }
}

void RingPipe::take_packets() {
  constexpr std::size_t kPacketsPerTurn = kOfferSlots;
  for (std::size_t count = 0; count < kPacketsPerTurn && !channel_->hung_up(); ++count) {
    const auto received = channel_->receive();
    if (!received) {
      break;
    }
    take_packet(*received);
  }
  if (shared_) {
    shared_->views.drop_withdrawn();
  }
  if (channel_->hung_up()) {
    watch(link_, channel_->socket().get(), 0);
    if (shared_) {
      shared_->offers->stop_waiting();
      shared_->rings.poll_input();  // so that all that the peer wrote is read before the end
    }
  }
}

void RingPipe::take_packet(const Channel::Received& received) {
  using enum Packet::Kind;
  if (received.packet.kind == kHello && !shared_) {
    if (received.packet.slot != kVersion) {
      throw Failure(ZAP_ERR_TRANSPORT, "the peer speaks version {} of shm, and this side {}",
                    received.packet.slot, kVersion);
    }
    if (!received.memory) {
      throw system_failure("the peer's rings did not arrive", EMFILE);
    }
    shared_ = std::make_unique<Shared>(link_, received.memory, false, channel_);
  } else if (received.packet.kind == kOffer && shared_) {
    shared_->views.add(received.packet, received.memory);
  } else if (received.packet.kind == kLiveness && shared_) {
    shared_->views.watch_owner(received.memory);
  } else if (received.packet.kind != kDoorbell || !shared_) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent an unknown or untimely shm packet: kind {:#x}",
                  static_cast<std::uint32_t>(received.packet.kind));
  }
}

[[gnu::flatten]] unsigned RingPipe::ready(int fd, unsigned events) {
  if (server_) {
    return (events & ZAP_TP_TIMER) != 0 ? ZAP_TP_WRITABLE : 0;
  }
  // A mere poll makes no system call.
  if (fd >= 0 || (events & ~unsigned{ZAP_TP_READABLE}) != 0) {
    take_packets();
  }
  if (shared_ && events != 0) {
    shared_->offers->check_peer();
  }
  if (shared_ && events != 0 && !channel_->hung_up()) {
    shared_->rings.poll_input();
    if ((events & ZAP_TP_WRITABLE) != 0) {
      shared_->offers->send_unsent();
    }
  }
  const bool writable =
      wants_room_ && (channel_->hung_up() || (shared_ && shared_->rings.has_room()));
  return (buffered() ? unsigned{ZAP_TP_READABLE} : 0U) |
         (writable ? unsigned{ZAP_TP_WRITABLE} : 0U);
}

void RingPipe::want(bool /*read*/, bool write) {
  wants_room_ = write;
  const bool unsent = shared_ && shared_->offers->has_unsent();
  if (std::exchange(watches_room_, unsent) != unsent && !channel_->hung_up()) {
    watch(link_, channel_->socket().get(),
          ZAP_TP_READABLE | (unsent ? unsigned{ZAP_TP_WRITABLE} : 0U));
  }
}

bool RingPipe::buffered() const {
  return channel_->hung_up() || (shared_ && shared_->rings.has_input());
}

void RingPipe::arm() {
  if (shared_) {
    shared_->rings.request_wakeup(kWakeForData | (wants_room_ ? kWakeForRoom : 0));
  }
}

// Rings the doorbell if the peer sleeps for `reason`. A full socket is no error, as the peer then
// has packets to wake it already.
void RingPipe::wake_peer(std::uint32_t reason) {
  const int error = shared_->rings.must_wake_peer(reason) ? channel_->send({}) : 0;
  if (error != 0 && error != EAGAIN && error != EPIPE && error != ECONNRESET) {
    throw system_failure("cannot wake the peer", error);
  }
}

[[gnu::flatten]] std::optional<std::size_t> RingPipe::read(std::span<iovec> parts) {
  const std::size_t count = shared_ ? shared_->rings.read(parts) : 0;
  if (count > 0) {
    wake_peer(kWakeForRoom);
  }
  return count == 0 && channel_->hung_up() ? std::nullopt : std::optional(count);
}

[[gnu::flatten]] std::size_t RingPipe::write(std::span<iovec> parts) {
  if (server_) {
    dial();
  }
  if (channel_->hung_up()) {
    throw system_failure("", EPIPE);
  }
  const std::size_t count = shared_ ? shared_->rings.write(parts) : 0;
  if (count > 0) {
    wake_peer(kWakeForData);
  }
  return count;
}

std::uint32_t RingPipe::offer(zap_map_t map, std::uint32_t key) {
  shared_->offers->check_peer();
  return shared_->offers->offer(map, key);
}

bool RingPipe::reaches(const zap_op& op) {
  return !channel_->hung_up() && shared_->views.reaches(op);
}

}  // namespace libzap::shm
