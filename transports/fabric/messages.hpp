#pragma once

#include <sys/uio.h>

#include <deque>
#include <vector>

#include "support/buffer.hpp"
#include "transports/fabric/endpoint.hpp"
#include "transports/fabric/window.hpp"

namespace libzap::fabric {

// Carries a stream's bytes in messages, through registered buffers of its own. It never sends more
// than the peer has buffers for. A FabricPipe owns it, and uses it under the link's lock.
class Messages : Immovable {
 public:
  explicit Messages(Endpoint& endpoint);

  void on_receive(WorkRequest& work, std::size_t length);
  // Frees a send buffer, and returns whether its message was the probe.
  bool on_sent(WorkRequest& work);

  [[nodiscard]] bool has_input() const { return !arrived_.empty(); }
  [[nodiscard]] bool peer_finished() const { return peer_finished_; }
  std::size_t read(std::span<const iovec> parts);

  [[nodiscard]] bool has_room() const {
    return window_.may_send_data() && !idle_.empty() && !refused_;
  }
  std::size_t write(std::span<const iovec> parts);

  // These ask the next send_control_messages() for a probe, or for the end of the stream. The
  // peer's provider acknowledges both.
  void request_probe() { probe_wanted_ = probe_ == nullptr; }
  void request_end() { end_wanted_ = true; }
  [[nodiscard]] bool end_sent() const { return end_sent_; }
  [[nodiscard]] std::size_t sends_pending() const { return kBuffers - idle_.size(); }

  // Sends the messages that carry no data: credits, a probe and the end of the stream.
  void send_control_messages();

  // Returns whether the provider has had no room for a message since the last call.
  bool was_refused() { return std::exchange(refused_, false); }

 private:
  using Type = MessageType;

  static constexpr std::size_t kBufferSize = 16 * kKiB;
  static constexpr std::size_t kHeadSize = CreditWindow::kHeadSize;
  // Beyond the window, there are buffers for a probe, the end and two credit updates. An update
  // returns half the window or more, so only two can be unread.
  static constexpr std::size_t kBuffers = CreditWindow::kSize + 4;

  struct Slot : WorkRequest {
    unsigned char* data = nullptr;
    Bytes unread;
  };

  void post_receive(Slot& slot);
  bool send(Type type, std::size_t payload);

  Endpoint& endpoint_;
  Buffer memory_;
  Fid<fid_mr> region_;
  std::array<Slot, 2 * kBuffers> slots_{};
  std::deque<Slot*> arrived_;
  std::vector<Slot*> idle_;  // send buffers
  const Slot* probe_ = nullptr;
  CreditWindow window_;
  bool refused_ = false;
  bool probe_wanted_ = false;
  bool end_wanted_ = false;
  bool end_sent_ = false;
  bool peer_finished_ = false;
};

}  // namespace libzap::fabric
