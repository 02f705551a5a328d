#pragma once

#include "daemon/handover/handover.hpp"
#include "daemon/peers/acceptor.hpp"

namespace libzap::daemon {

// The addresses on which the daemon listens. It opens them again when a device or a certificate
// changes. Only the main thread uses it.
class Listeners : Immovable {
 public:
  struct Listener {
    // Why it takes no peers, or "".
    [[nodiscard]] std::string fault() const { return ep ? zap_listener_fault(ep.get()) : cause; }

    Setting configured;
    std::string full_address;  // with the configuration's options
    std::string bound{};
    std::string cause{};  // while it is down
    cli::EndpointHandle ep{};
    std::vector<ListenerInfo*> infos{};  // of its endpoints since the authorities last changed
    std::string authorities{};           // what a tls listener's files held
    std::string credentials{};
    Fd socket{};  // that a restart in place has kept open
  };

  // Throws Failure for an address that would be invalid on any host. With `try_all`, it also tries
  // to listen on the addresses of the command line.
  static void check(const Config& config, bool try_all);

  // For a restart in place: throws Failure for a new address at which it could not listen.
  static void check_changes(const Config& config, const std::vector<ListenerRecord>& running);

  // Whether a listener at that address asks its clients for certificates.
  static bool names_by_certificate(const cli::Address& address);

  Listeners(cli::MainLoop& loop, Acceptor& acceptor);

  // A listener that cannot start is Fatal. The exception is a wildcard rdma listener on a host
  // without a device, which gets a warning and starts when a device appears, unless `strict` is set
  // or there is no other listener.
  void start(const Config& config, bool strict);

  // The same after a restart in place, when no failure is Fatal. Each listener keeps its port.
  void take_over(const Config& config, const std::vector<ListenerRecord>& inherited);

  // From keep_sockets() on, new peers wait in the kernel while the listeners are closed.
  void keep_sockets();
  [[nodiscard]] std::vector<ListenerRecord> hand_over(HandoverWriter& handover) const;

  // Restarts the listeners whose certificates have changed. Their connections stay. Returns the
  // changes that could not be applied.
  [[nodiscard]] std::vector<std::string> refresh(const Config& config);

  // Closed listeners can be opened again, at the same ports.
  void close();
  void reopen() { retry(); }

  [[nodiscard]] const std::vector<Listener>& all() const { return all_; }
  [[nodiscard]] bool reach_beyond_host() const;
  [[nodiscard]] std::string rails_of(const ListenerInfo& info) const;  // as zap_listener_rails()

 private:
  void open(Listener& listener);
  void retry();

  Acceptor& acceptor_;
  cli::MainLoop::Timer timer_;
  std::vector<Listener> all_;
};

}  // namespace libzap::daemon
