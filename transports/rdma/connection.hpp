#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "support/socket_address.hpp"
#include "transports/plugin.hpp"
#include "transports/rdma/cm_channel.hpp"
#include "transports/rdma/data_path.hpp"

namespace libzap::rdma {

// A reliable connection's life, as the connection manager tells it.
class Connection : public LinkHandler {
 public:
  Connection(zap_link_t link, const SocketAddress& destination, Bytes data);
  Connection(zap_link_t link, CmId& id, const CmEvent& event, const Handshake& request);

  void answer(bool accept, Bytes data) override;
  void admit(zap_op& op) override;
  unsigned transmit(zap_op* ops) override;
  unsigned progress(int fd, unsigned events) override;
  void arm() override;
  void close() override;
  void stop() override;

 private:
  enum class Stage : std::uint8_t { kResolving, kConnecting, kUndecided, kAccepted, kOpen, kOver };

  void take_cm_events();
  void on_cm_event(const CmEvent& event);
  void on_rejected(const CmEvent& event);
  void on_disconnected();
  void send_request();
  void open_data_path();
  rdma_conn_param parameters(Bytes handshake);
  void on_established(Bytes data);
  bool poll();
  void post();
  void check_on_peer();

  Stage stage_;
  bool closing_ = false;
  bool waits_to_hear_ = false;
  unsigned quiet_periods_ = 0;
  std::uint8_t features_ = 0;
  std::uint8_t reads_served_ = UINT8_MAX;  // at once: as the peer asks, if the device can
  std::uint8_t reads_issued_ = UINT8_MAX;
  std::vector<unsigned char> request_;

  std::optional<CmChannel> channel_;
  CmId id_;
  std::mutex admit_mutex_;  // keeps path_ for admit(), which may run beside stop()
  std::unique_ptr<DataPath> path_;
};

}  // namespace libzap::rdma
