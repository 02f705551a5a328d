#pragma once

#include <functional>
#include <memory>

#include "support/fd.hpp"
#include "support/socket_address.hpp"
#include "transports/plugin.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::stream {

// Returns a descriptor of the listening socket that the option fd= names, or an empty one without
// that option. Throws Failure unless it is a socket of that type.
Fd given_socket(zap_link_t link, int type);

// Throws Failure if a client's address has that option.
void refuse_given_socket(zap_link_t link);

// Accepts peers on a listening socket, and gives each a Connection. The listener's link owns it,
// and calls it under the link's lock.
class Acceptor : public ListenerHandler {
 public:
  using MakePipe =
      std::function<std::unique_ptr<Pipe>(zap_link_t link, Fd socket, const SocketAddress& remote)>;

  // stop() destroys `make_pipe`, and so releases whatever that has captured.
  Acceptor(zap_link_t link, Fd socket, MakePipe make_pipe);

  void take_peers(unsigned events) override;
  void stop() override;

 private:
  bool accept_one();
  void pause_accepting(int error);

  Fd socket_;
  MakePipe make_pipe_;
};

}  // namespace libzap::stream
