#pragma once

#include "daemon/peers/peer.hpp"

namespace libzap::daemon {

// A client's request. It gets one answer, which is a failure if the call is destroyed first.
class Call : Immovable {
 public:
  Call(PeerPtr from, region::Method what, std::string bytes)
      : peer(std::move(from)), method(what), argument(std::move(bytes)) {}
  ~Call() { fail(ZAP_ERR_RESOURCE, "the daemon could not carry out the request"); }

  // Makes this object the one that answers the request.
  void take(zap_rpc_request_t request) { request_ = request; }
  [[nodiscard]] bool is_awaited() const;

  template <typename Request>
  [[nodiscard]] Request decode() const {
    return region::decode<Request>(argument);
  }

  void share(zap_map_t map, const std::string& message) const;  // throws Failure
  void reply(const std::string& bytes);
  void fail(zap_err_t status, const char* cause) noexcept;
  void fail(const Failure& failure);

  const PeerPtr peer;
  const region::Method method;
  const std::string argument;
  SharedMaps maps;  // that came before a kPublish or a kPush

 private:
  zap_rpc_request_t request_ = nullptr;
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace libzap::daemon
