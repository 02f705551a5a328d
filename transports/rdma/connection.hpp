#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "transports/plugin.hpp"
#include "transports/rdma/cm_channel.hpp"
#include "transports/rdma/data_path.hpp"
#include "transports/rdma/options.hpp"

namespace libzap::rdma {

// Sets up and ends one reliable connection, following the connection manager's events. The link
// owns it, and calls it under the link's lock, except for admit(), which any thread may call.
//
// The queue pair is not handed to librdmacm. This class takes it through its states, with the
// attributes that the connection manager gives, so that it can check their GID and set their
// traffic class.
class Connection : public LinkHandler {
 public:
  Connection(zap_link_t link, const SocketAddress& destination, Bytes data);

  // Makes the passive side. It takes `id` only if it does not throw.
  Connection(zap_link_t link, CmId& id, const CmEvent& event, const Handshake& request,
             PathConstraints constraints);

  void answer(bool accept, Bytes data) override;
  void admit(zap_op& op) override;
  unsigned transmit(zap_op* ops) override;
  unsigned progress(int fd, unsigned events) override;
  void arm() override;
  void close() override;
  void stop() override;

 private:
  enum class Stage : std::uint8_t {
    kAwaitRoute,
    kAwaitAnswer,
    kAwaitDecision,
    kAwaitEstablished,
    kOpen,
    kRejected
  };

  // connection_setup.cpp
  bool choose_source(const Options& options);
  void resolve();
  void on_setup_event(const CmEvent& event);
  void on_resolved();
  void open_data_path();
  rdma_conn_param parameters(Bytes handshake);
  void send_request();
  void poll_connect_call();
  void send_acceptance(Bytes data);
  void modify_qp(ibv_qp_state state);
  void check_route(ibv_ah_attr& route) const;
  void on_acceptance(const CmEvent& event);
  void on_rejection(const CmEvent& event);

  // connection.cpp
  void take_cm_event();
  void on_established(Bytes data);
  void on_disconnected();
  [[nodiscard]] Failure orderly_end();
  Failure on_removal();
  void on_cq_event();
  bool poll();
  void post();
  void resend_first_message();
  void check_keepalive();
  [[nodiscard]] Failure explain(const Failure& failure);
  [[nodiscard]] std::optional<Failure> local_cause();

  Stage stage_;
  bool closing_ = false;
  bool peer_left_ = false;
  bool device_removed_ = false;
  bool awaits_first_message_ = false;
  unsigned quiet_periods_ = 0;
  std::uint8_t features_ = 0;
  // These count the reads in flight at once: as many as the peer asks for, if the device can.
  std::uint8_t reads_served_ = UINT8_MAX;
  std::uint8_t reads_issued_ = UINT8_MAX;
  PathConstraints constraints_;

  // Only the active side uses these.
  std::vector<unsigned char> connect_data_;
  SocketAddress destination_;
  SocketAddress source_;  // none, to let the routing table choose
  std::string chosen_device_;
  unsigned ports_tried_ = 0;
  unsigned resends_left_ = 0;

  std::unique_ptr<CmChannel> channel_;
  CmId id_;
  std::mutex admit_mutex_;  // keeps path_ for admit(), which may run beside stop()
  std::unique_ptr<DataPath> path_;
  std::future<int> requesting_;  // the errno value of rdma_connect(), while that may still block
  static inline std::atomic<bool> any_ended_abruptly;
};

}  // namespace libzap::rdma
