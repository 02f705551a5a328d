#pragma once

#include <functional>
#include <memory>

#include "support/fd.hpp"
#include "support/socket_address.hpp"
#include "transports/plugin.hpp"
#include "transports/stream/pipe.hpp"

namespace libzap::stream {

// A listening socket, each of whose peers gets a Connection.
class Acceptor : public ListenerHandler {
 public:
  using MakePipe =
      std::function<std::unique_ptr<Pipe>(zap_link_t link, Fd socket, const SocketAddress& remote)>;

  // What `make_pipe` owns is let go when the listener stops.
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
