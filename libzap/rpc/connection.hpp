#pragma once

#include <functional>

#include "libzap/rpc/caller.hpp"
#include "libzap/rpc/responder.hpp"

struct zap_rpc {};

namespace libzap::rpc {

// As struct zap_rpc_options, with two more members for the library's own use.
struct Options {
  Group* group = nullptr;
  std::shared_ptr<const Methods> methods;  // sorted by number
  std::size_t window = 256;
  zap_cb_fn_t on_event = nullptr;
  void* context = nullptr;
  std::size_t max_request = ZAP_RPC_MAX_PAYLOAD;
  bool queues = false;               // a call beyond the window waits its turn, and is not refused
  std::optional<Settings> settings;  // in place of the group's
};

// Calls in both directions over one endpoint: the handshake, the routing of events, and the end.
// The endpoint keeps it until then, and so does each call and request.
class Connection : public zap_rpc, public Overlay, public std::enable_shared_from_this<Connection> {
 public:
  using OnEnd = std::function<void(Connection&)>;

  static std::shared_ptr<Connection> connect(const Address& address,
                                             std::vector<SocketAddress> candidates,
                                             const Options& options);

  // The accept takes over the request's endpoint, unless it throws.
  static std::shared_ptr<Connection> prepare(const zap_event& request, const Options& options,
                                             OnEnd on_end);
  void accept(void* context);

  Connection(Endpoint& endpoint, const Options& options, OnEnd on_end);

  // The application's handle, which free() gives up.
  zap_rpc_t hand_out() { return (handle_ = shared_from_this()).get(); }
  void free();

  [[nodiscard]] Endpoint& endpoint() const { return channel_.endpoint(); }
  Call& call(std::uint32_t method, Bytes payload, std::chrono::milliseconds timeout);
  void share(Map& map, Bytes message);
  void wind_down() { responder_.wind_down(); }
  void wait_connected(int timeout_ms);

  // Why the connection has failed or ended. Nothing is returned while it works.
  std::optional<Failure> failure();

  // Waits for the connection's last callback, and aborts the connection at the deadline. In one of
  // the group's callbacks it returns at once.
  void await_end(Time deadline);

  void take(zap_event& event, bool own) noexcept override;
  void on_alarm(Time now) noexcept override { caller_.on_alarm(now); }

 private:
  enum class Stage : std::uint8_t { kConnecting, kOpen, kOver };

  void on_connected(const zap_event& event);
  void on_message(const zap_event& event);
  [[gnu::noinline]] void on_share(zap_event event);
  void on_read(const zap_event& event);
  void record_cause(const zap_event& event);
  void finish(zap_event& event) noexcept;
  bool wait(Time deadline, const std::function<bool()>& done);

  Channel channel_;
  Caller caller_;
  Responder responder_;
  const std::size_t window_;
  zap_cb_fn_t on_event_;
  OnEnd on_end_;
  std::size_t peers_window_ = 0;
  bool reads_failed_ = false;  // so a later one is not taken for the one that did
  std::atomic<Stage> stage_ = Stage::kConnecting;
  Signal signal_;
  std::shared_ptr<Connection> handle_;
};

EndpointHandle new_endpoint(const Address& address, const Options& options);

}  // namespace libzap::rpc
