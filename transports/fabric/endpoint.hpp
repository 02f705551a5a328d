#pragma once

#include <rdma/fi_endpoint.h>

#include "transports/fabric/queues.hpp"

namespace libzap::fabric {

// A libfabric endpoint with its queues, in a domain of its own: a key works throughout a domain.
class Endpoint : Immovable {
 public:
  // It takes over the connection request in `info`, if there is one, by clearing its handle.
  Endpoint(zap_link_t link, Fabric fabric, fi_info& info);
  ~Endpoint() { close(); }

  void accept();

  [[nodiscard]] fid_ep* get() const { return endpoint_.get(); }
  EventQueue& events() { return events_; }
  CompletionQueue& completions() { return completions_; }

  // Null, with errno set, if it cannot be done.
  Fid<fid_mr> register_memory(Bytes memory, std::uint64_t access);

  void introduce() const;

  // After this, the provider touches no buffer and makes no completion.
  void close();

 private:
  zap_link_t link_;
  Fabric fabric_;
  Fid<fid_domain> domain_;
  EventQueue events_;
  CompletionQueue completions_;
  Fid<fid_ep> endpoint_;
  bool unanswered_ = false;
  std::uint64_t last_key_ = 0;  // for a provider that does not choose them
};

}  // namespace libzap::fabric
