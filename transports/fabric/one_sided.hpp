#pragma once

#include <vector>

#include "transports/fabric/endpoint.hpp"
#include "transports/stream/bypass.hpp"

namespace libzap::fabric {

// Reads and writes by the provider's RMA. A map that cannot be registered is left to the stream.
class OneSided final : public stream::Bypass {
 public:
  // RMA is used only where an adapter serves it, and where closing a registration ends it. A
  // provider in software goes on with a transfer after its registration is closed, so zap_unmap()
  // could not keep its promise; and its transfers need the owner's thread, as requests do.
  static bool is_usable(const fi_info& info, Endpoint& endpoint);

  OneSided(zap_link_t link, const fi_info& info, Endpoint& endpoint);

  std::uint32_t offer(zap_map_t map, std::uint32_t key) override;
  bool reaches(const zap_op& op) override;
  unsigned take(OpChain& ops) override;
  [[nodiscard]] bool idle() const override { return free_.size() == transfers_.size(); }

  // A read of no bytes, which the peer's adapter answers.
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
