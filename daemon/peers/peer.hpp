#pragma once

#include <zap/rpc.h>

#include <array>
#include <map>
#include <mutex>
#include <zap/cxx/basics.hpp>

#include "cli/address.hpp"
#include "cli/main_loop.hpp"
#include "daemon/config/identity.hpp"
#include "daemon/runtime/outcome.hpp"
#include "support/async/event.hpp"

namespace libzap::daemon {

class Acceptor;

// The last two maps that a peer has shared, the older one first.
using SharedMaps = std::array<std::optional<RemoteMap>, 2>;

// What the peers of one listener have in common. It lasts as long as the acceptor.
struct ListenerInfo {
  Acceptor& acceptor;
  bool direct = false;     // its peers map memory themselves
  bool registers = false;  // an adapter may have to register the maps that its peers get
  bool trusted = true;     // until its certificate authorities or revocation lists change
};

// One connection to the daemon. It belongs to the main thread. After the arrival, an I/O thread
// uses only the constant members, `shared` and set_rpc().
struct Peer : std::enable_shared_from_this<Peer>, Immovable {
  enum class Stage : std::uint8_t {
    kAwaitingHello,
    kAwaitingProof,
    kAwaitingFence,  // until the client's earlier connections have ended
    kLoggedIn,
    kMember,  // it is another member of the cluster, and not a client
    kShutOut,
  };

  // What the Authenticator keeps between the two calls of a login.
  struct Login {
    region::Hello hello;
    region::Challenge challenge;
    bool has_other_key = false;  // the peer's automatic key is not the daemon's
    std::string session_owner;   // names its session, together with Hello::client
    std::optional<cli::MainLoop::Timer> deadline;
  };

  Peer(const ListenerInfo& its_listener, zap_ep_t request, bool speaks_rpc);

  [[nodiscard]] std::string text() const { return fmt::format("{} at {}", identity.name, address); }
  [[nodiscard]] bool is_logged_in() const { return stage == Stage::kLoggedIn; }
  [[nodiscard]] bool is_side_rail() const { return !login.hello.lead.empty(); }
  [[nodiscard]] zap_traffic traffic() const {
    zap_traffic served{};
    zap_ep_traffic(ep.get(), &served);
    return served;
  }

  // Aborts the connection, and logs the reason unless that is empty.
  void drop(std::string_view reason);

  // The daemon can call a client from the start of its connection to the end.
  void set_rpc(zap_rpc_t connection);
  void notify(std::uint32_t notice);
  [[nodiscard]] bool has_unanswered_notice() const;

  const ListenerInfo& listener;
  const cli::EndpointHandle ep;
  const std::string address;
  const bool plain;  // it makes no calls, and gets the default region
  const Time since = Clock::now();

  Identity identity;
  Stage stage = Stage::kAwaitingHello;
  Login login;
  std::map<std::string, unsigned> opened;  // the access that it has had, by region
  Event ended;                             // set once nothing more can arrive from the peer
  std::vector<region::RailReport> rails;   // as its client last reported them

  // A restart in place waits a while for the calls that a client has announced.
  [[nodiscard]] bool has_announced_call() const {
    return announced_calls > 0 && Clock::now() < announced_until;
  }
  std::uint64_t announced_calls = 0;
  Time announced_until;

  SharedMaps shared;

 private:
  std::mutex rpc_mutex_;
  zap_rpc_t rpc_ = nullptr;
  std::unique_ptr<zap_rpc_future, decltype(&zap_rpc_call_free)> last_notice_{nullptr,
                                                                             zap_rpc_call_free};
};

using PeerPtr = std::shared_ptr<Peer>;

}  // namespace libzap::daemon
