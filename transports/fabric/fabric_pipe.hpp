#pragma once

#include "transports/fabric/messages.hpp"
#include "transports/fabric/one_sided.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::fabric {

// A pipe on a provider's connected endpoint. A stream::Connection owns it, and uses it under the
// link's lock.
class FabricPipe final : public stream::Pipe {
 public:
  FabricPipe(zap_link_t link, Fabric fabric, fi_info& info);
  ~FabricPipe() override { endpoint_.close(); }

  // Connects, or accepts the request that the pipe was made from.
  void start(const fi_info& info, bool active);

  std::optional<std::size_t> read(std::span<iovec> parts) override;
  std::size_t write(std::span<iovec> parts) override;
  void want(bool read, bool write) override;
  std::size_t finish_output() override;
  void set_abortive_close(bool on) noexcept override { endpoint_.set_abortive_close(on); }
  unsigned ready(int fd, unsigned events) override;
  [[nodiscard]] bool buffered() const override { return messages_.has_input() || at_end(); }
  unsigned take_outcome() override { return std::exchange(outcome_, 0); }
  void arm() override;
  stream::Bypass* bypass() override { return one_sided_.get(); }
  std::function<void(const zap_op&)> admission() override;
  void dispose(std::unique_ptr<Pipe> self) noexcept override;

 private:
  void take_events();
  void take_completions();
  void on_completion(const CompletionQueue::Completion& completion);
  void send_control_messages();
  void check_keepalive();
  [[nodiscard]] bool at_end() const;

  zap_link_t link_;
  Endpoint endpoint_;
  Messages messages_;
  std::unique_ptr<OneSided> one_sided_;
  std::string provider_;
  unsigned outcome_ = 0;
  bool connected_ = false;
  bool closing_ = false;  // the timer is then the connection's
  bool flushed_ = false;
  bool shut_down_ = false;
  bool peer_active_ = false;  // in this period
  unsigned quiet_periods_ = 0;
};

}  // namespace libzap::fabric
