#pragma once

#include <list>
#include <memory>
#include <span>

#include "transports/plugin.hpp"
#include "transports/rdma/cm_channel.hpp"
#include "transports/rdma/inventory.hpp"
#include "transports/rdma/options.hpp"

namespace libzap::rdma {

// Listens for connection requests. To listen on every device, it binds a wildcard identifier for
// each IP version, which the kernel keeps on whatever devices there are. Otherwise it binds one for
// each address chosen, and follows those as they come and go. The listener's link owns it, and
// calls it under the link's lock.
class Listener : public ListenerHandler {
 public:
  Listener(zap_link_t link, const SocketAddress& address);

  void take_peers(unsigned events) override;
  void stop() override;

 private:
  struct Binding {
    CmId id;
    SocketAddress address;  // without the port
    std::string device;
    PathConstraints constraints;
  };

  [[nodiscard]] bool on_every_device() const {
    return address_.is_wildcard() && options_.selectors.empty();
  }
  int try_to_bind(const SocketAddress& address, const std::string& device,
                  const PathConstraints& constraints);
  void bind_everywhere();
  void bind(const Source& source);
  void bind_at_start(std::span<const Source> sources);
  bool may_have_changed();
  void follow_changes();
  void look_for_a_port();
  void offer_rails(std::span<const Source> sources);
  void report(const std::string& problem);
  void on_request(const CmEvent& event);

  Options options_;
  SocketAddress address_;  // with the port that it got
  std::unique_ptr<CmChannel> channel_;
  std::list<Binding> bindings_;
  std::string last_fingerprint_;  // the host's fingerprint
  bool just_changed_ = false;
  std::string problem_;  // what was last logged
};

}  // namespace libzap::rdma
