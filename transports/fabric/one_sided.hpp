#pragma once

#include <vector>

#include "transports/fabric/endpoint.hpp"
#include "transports/stream/bypass.hpp"

namespace libzap::fabric {

// Carries out reads and writes by the provider's RMA, and leaves a map that cannot be registered to
// the stream. A FabricPipe owns it, and the connection calls it under the link's lock.
class OneSided final : public stream::Bypass {
 public:
  // Returns whether to use RMA: only if an adapter serves it, and closing a registration ends it. A
  // provider in software goes on with a transfer after its registration is closed, so zap_unmap()
  // could not keep its promise; and its transfers need the owner's thread, as requests do.
  static bool is_usable(const fi_info& info, Endpoint& endpoint);

  OneSided(zap_link_t link, const fi_info& info, Endpoint& endpoint);

  std::uint32_t offer(zap_map_t map, std::uint32_t key) override;
  bool reaches(const zap_op& op) override;
  unsigned take(OpChain& ops) override;
  [[nodiscard]] bool idle() const override { return free_.size() == transfers_.size(); }

  // Posts a read of no bytes as a keepalive, which the peer's adapter answers.
  void probe();

  void on_completion(WorkRequest& work, zap_err_t status);

 private:
  struct Transfer : WorkRequest {
    zap_op* op = nullptr;
    std::size_t length = 0;
  };

  [[nodiscard]] fid_mr* local_registration(const zap_op& op) const;
  bool post(zap_op& op, fid_mr* region);

  zap_link_t link_;
  Endpoint& endpoint_;
  std::size_t longest_piece_;
  std::vector<Transfer> transfers_;
  std::vector<Transfer*> free_;
  std::size_t posted_ = 0;  // of the operation at the front
};

}  // namespace libzap::fabric
