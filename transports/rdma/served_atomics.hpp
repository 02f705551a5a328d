#pragma once

#include <vector>

#include "transports/plugin.hpp"
#include "transports/rdma/wire.hpp"

namespace libzap::rdma {

// Atomic operations as messages, which the owner's processor carries out. That is the only way that
// is atomic against other transports, unless the owner's adapter reports IBV_ATOMIC_GLOB. A
// DataPath owns this object, and uses it under the link's lock.
class ServedAtomics {
 public:
  explicit ServedAtomics(zap_link_t link) : link_(link) {}

  // These track the atomics that this side asks for.
  [[nodiscard]] bool any_open() const { return open_count_ > 0; }
  [[nodiscard]] bool may_request() const { return open_count_ < kMostOpenAtomics; }
  Message make_request(zap_op& op);
  void on_response(const Message& response);

  // These serve the atomics that the peer asks for.
  void on_request(const Message& request);
  [[nodiscard]] bool owes_response() const { return !responses_.empty(); }
  Message next_response();

 private:
  struct Response {
    zap_err_t status;
    std::uint64_t previous;
  };

  zap_link_t link_;
  OpChain open_;
  std::size_t open_count_ = 0;
  std::vector<Response> responses_;
};

}  // namespace libzap::rdma
