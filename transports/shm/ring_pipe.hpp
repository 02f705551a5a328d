#pragma once

#include <optional>

#include "transports/shm/offers.hpp"
#include "transports/shm/rings.hpp"
#include "transports/shm/socket_name.hpp"
#include "transports/shm/views.hpp"
#include "transports/stream/bypass.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::shm {

// A pipe that carries bytes through shared rings, with direct copies as its bypass. The active side
// makes the segment. A stream::Connection owns it, and uses it under the link's lock.
class RingPipe final : public stream::Pipe, stream::Bypass {
 public:
  RingPipe(zap_link_t link, Fd accepted);
  RingPipe(zap_link_t link, const SocketName& server);
  ~RingPipe() override;

  std::optional<std::size_t> read(std::span<iovec> parts) override;
  std::size_t write(std::span<iovec> parts) override;
  void want(bool /*read*/, bool write) override;
  std::size_t finish_output() override { return 0; }  // the peer's mapping outlives this process
  unsigned ready(int fd, unsigned events) override;
  [[nodiscard]] bool buffered() const override;
  void arm() override;
  Bypass* bypass() override { return this; }

 private:
  // The parts that exist only once the segment is mapped.
  struct Shared {
    Shared(zap_link_t link, const Fd& memory, bool active, std::shared_ptr<const Channel> channel);

    std::shared_ptr<const Segment> segment;
    Rings rings;
    Views views;
    std::unique_ptr<Offers> offers;
  };

  std::uint32_t offer(zap_map_t map, std::uint32_t key) override;
  void on_ticket() override { take_packets(); }
  bool reaches(const zap_op& op) override;
  unsigned take(OpChain& ops) override { return shared_->views.take(ops); }
  void* attach(std::uint64_t key, std::uint64_t length) override {
    const View* found = shared_->views.find(key, length);
    return found == nullptr ? nullptr : found->map_again();
  }
  zap_view* view(std::uint64_t key, std::uint64_t length) override {
    return shared_->views.find(key, length);
  }

  [[gnu::noinline]] void dial();
  [[gnu::noinline]] void take_packets();
  void take_packet(const Channel::Received& received);
  void wake_peer(std::uint32_t reason);

  zap_link_t link_;
  const std::shared_ptr<Channel> channel_;
  std::unique_ptr<SocketName> server_;  // until it is connected
  std::unique_ptr<Shared> shared_;
  bool watches_room_ = false;  // in the socket
  bool wants_room_ = false;
};

}  // namespace libzap::shm
