#pragma once

#include <rdma/fi_endpoint.h>

#include <optional>

#include "support/socket_address.hpp"
#include "transports/fabric/domain.hpp"
#include "transports/fabric/queues.hpp"

namespace libzap::fabric {

// A libfabric endpoint with its queues, in a domain of its own. A FabricPipe owns it and uses it
// under the link's lock, until the teardown thread may take both over.
class Endpoint : Immovable {
 public:
  // Takes over the connection request in `info`, if there is one, by clearing its handle.
  Endpoint(zap_link_t link, Fabric fabric, fi_info& info);
  ~Endpoint() { close(); }

  void accept();

  [[nodiscard]] fid_ep* get() const { return endpoint_.get(); }
  EventQueue& events() { return events_; }
  CompletionQueue& completions() { return completions_; }

  [[nodiscard]] const std::shared_ptr<Domain>& domain() const { return domain_; }

  void record_addresses();

  // Implements the function of stream::Pipe. It matters only to a provider on TCP.
  void set_abortive_close(bool on) noexcept;

  // Shuts the connection down, after which an adapter no longer serves the peer.
  void shut_down();

  // Closes the endpoint, after which the provider touches no buffer and makes no completion.
  void close();

 private:
  zap_link_t link_;
  Fabric fabric_;
  std::shared_ptr<Domain> domain_;
  EventQueue events_;
  CompletionQueue completions_;
  Fid<fid_ep> endpoint_;
  SocketAddress local_;
  SocketAddress remote_;
  std::optional<int> socket_;  // the provider's, or -1; looked for at the first need
  bool unanswered_ = false;
  bool shut_down_ = false;
};

}  // namespace libzap::fabric
