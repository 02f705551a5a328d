#pragma once

#include "daemon/access/sessions.hpp"

namespace libzap::daemon {

// Finds out who a client is, by the one or two calls of a login. A connection has one try: any
// failure shuts it out. Only the main thread uses this.
class Authenticator {
 public:
  Authenticator(const AccessControl& access, Sessions& sessions)
      : access_(access), sessions_(sessions) {}

  // These two return the reply.
  Task<region::Challenge> begin_login(PeerPtr peer, const region::Hello& hello);
  Task<region::Proof> check_proof(PeerPtr peer, const region::Proof& proof);

  // The same for another member of the cluster, which gets no session and no rights of a client.
  static region::Proof check_member(Peer& peer, const region::Proof& proof, const region::Key& key);

 private:
  Task<> complete_login(PeerPtr peer);

  const AccessControl& access_;
  Sessions& sessions_;
};

}  // namespace libzap::daemon
