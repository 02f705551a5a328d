#pragma once

#include "daemon/access/access_control.hpp"
#include "daemon/access/open_handles.hpp"
#include "daemon/store/backing/versioned_backing.hpp"

namespace libzap::daemon {

// A versioned region, and the access that a client has been found to have to it.
struct VersionedRegion {
  RegionPtr region;
  VersionedBacking* versions;  // the region's backing
  unsigned access;
  std::shared_ptr<Region::User> user{};  // of a claim
};

// What the daemon keeps for one client, across that client's connections: its holds and drafts.
class Session : Immovable {
 public:
  Session(cli::MainLoop& loop, cli::MainLoop::Action expire) : expiry_(loop, std::move(expire)) {}

  // Throws Failure if the session has as many claims as it may.
  void check_room_for_claim() const;
  void add_claim(std::uint64_t token, VersionedRegion in, region::Use whose);
  [[nodiscard]] bool has_claim(std::uint64_t token) const { return claims_.contains(token); }

  // Takes a claim out of the session, for the caller to end. Throws Failure if it has lapsed.
  VersionedRegion take_claim(const region::Target& target);

  OpenHandles handles;

 private:
  friend class Sessions;

  std::vector<PeerPtr> connections_;
  std::map<std::uint64_t, VersionedRegion> claims_;  // the region of each token
  cli::MainLoop::Timer expiry_;                      // runs while there is no connection
};

// The clients' sessions. A session begins with a client's first login, and outlives its last
// connection by the timeout if it has claims. Only the main thread uses this.
class Sessions : Immovable {
 public:
  Sessions(cli::MainLoop& loop, const AccessControl& access, std::chrono::milliseconds timeout)
      : loop_(loop), access_(access), timeout_(timeout) {}

  // Adds an authenticated connection to its client's session, and logs it in. It first *fences* the
  // earlier connections: it ends them, so that a write which is still on its way over one of them
  // cannot undo a later write. A side rail fences nothing, and lasts only as long as its lead.
  Task<> attach(PeerPtr peer);

  // Returns the connection that a side rail's Hello names as its lead, or null.
  [[nodiscard]] PeerPtr find_lead(const region::Hello& hello) const;

  // Ends the side rail of the peer's client whose Hello had that nonce, if it has not ended yet.
  Task<> fence(const Peer& peer, std::string nonce);

  // Is told of every peer whose connection has ended.
  void detach(const Peer& peer);

  [[nodiscard]] std::chrono::milliseconds timeout() const { return timeout_; }

  // The session of a peer that is logged in.
  Session& of(const Peer& peer) { return sessions_.at(key_of(peer)); }

  // Ends one of the peer's claims, and throws Failure if that has lapsed. A client that has missed
  // the reply asks again, so a recent release succeeds once more.
  void release(const Peer& peer, const region::ReleaseRequest& request);

  // For a restart in place, while no session has a connection.
  void hand_over(DaemonRecord& record) const;
  void take_over(const DaemonRecord& record, const Catalog& catalog);

  // Ends the sessions, once none has a connection.
  void clear();

 private:
  struct Key {
    std::string client;  // as in Hello
    std::string owner;

    auto operator<=>(const Key&) const = default;
  };

  static Key key_of(const Peer& peer) {
    return {peer.login.hello.client, peer.login.session_owner};
  }
  Session& provide(const Key& key);
  void attach_side_rail(const PeerPtr& peer);
  void resume_claims(Session& session, Peer& peer) const;
  void end(const Key& key);

  cli::MainLoop& loop_;
  const AccessControl& access_;
  const std::chrono::milliseconds timeout_;
  std::map<Key, Session> sessions_;
  std::array<std::uint64_t, 4096> released_{};  // the latest tokens, in a ring
  std::size_t releases_ = 0;
};

}  // namespace libzap::daemon
