#pragma once

#include "daemon/cluster/directory.hpp"
#include "daemon/peers/registrar.hpp"
#include "daemon/store/backing/segment.hpp"
#include "support/async/async_mutex.hpp"

namespace libzap::daemon {

// This member's connections to other members, on which it makes calls. Each is made when it is
// first needed, over the fastest transport that both have. Only the main thread uses this.
class MemberLinks : Immovable {
 public:
  MemberLinks(const Directory& directory, Workers& workers, Registrar& registrar,
              const Config& config, ClusterConfig cluster);

  // The receiver may read `shared` during the call. The call waits for as long as the member is in
  // the cluster and answers pings. It throws Failure, which names the member.
  Task<> call(std::string member, region::Method method, std::string request,
              SegmentPtr shared = nullptr);

  // Makes the calls fail that are under way.
  void close();

 private:
  class Link;
  using LinkPtr = std::shared_ptr<Link>;

  struct Entry {
    AsyncMutex connecting;
    LinkPtr link;
    std::size_t first_to_try = 0;  // of the member's addresses
  };

  Task<LinkPtr> link_to(const std::string& member);
  Task<LinkPtr> connect(const MemberRecord& record, std::string address);

  const Directory& directory_;
  Workers& workers_;
  Registrar& registrar_;
  const Config& config_;
  const ClusterConfig cluster_;
  const Group group_{{.threads = 1, .poll = ZAP_POLL_SLEEP}};
  std::map<std::string, Entry> entries_;
};

}  // namespace libzap::daemon
