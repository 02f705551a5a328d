#pragma once

#include "daemon/peers/acceptor.hpp"

namespace libzap::daemon {

class Listeners : Immovable {
 public:
  struct Listener {
    Setting written;
    std::string whole;  // with the configuration's options
    std::string bound{};
    std::string cause{};  // while it is down
    cli::EndpointHandle ep{};
    std::vector<ListenerInfo*> infos{};  // that have believed the present authorities
    std::string authorities{};           // what a tls listener's files held
    std::string credentials{};
  };

  // Throws Failure for what is wrong with an address anywhere, and not only here and now. With
  // `try_all` it also tries out those of the command line.
  static void check(const Config& config, bool try_all);

  // Whether a listener at that address asks its clients for certificates.
  static bool names_by_certificate(const cli::Address& address);

  Listeners(cli::MainLoop& loop, Acceptor& acceptor);

  // One that cannot start is Fatal, but for a wildcard rdma one on a host without a device. Unless
  // `strict`, or there is no other, that one gets a warning and starts when a device appears.
  void start(const Config& config, bool strict);

  // Restarts those whose certificates have changed. Their connections stay. It returns what it
  // could not apply.
  [[nodiscard]] std::vector<std::string> refresh(const Config& config);

  // They can be opened again, at the same ports.
  void close();
  void reopen() { retry(); }

  [[nodiscard]] const std::vector<Listener>& all() const { return all_; }
  [[nodiscard]] bool reach_beyond_host() const;

 private:
  void open(Listener& listener);
  void retry();

  Acceptor& acceptor_;
  cli::MainLoop::Timer timer_;
  std::vector<Listener> all_;
};

}  // namespace libzap::daemon
