#pragma once

#include <zap/rpc.h>

#include <map>
#include <mutex>
#include <set>

#include "cli/handles.hpp"
#include "cli/main_loop.hpp"
#include "daemon/config/identity.hpp"
#include "daemon/runtime/outcome.hpp"

namespace libzap::daemon {

class Acceptor;
struct Region;

// The context of an operation on a peer's memory, from new. The main thread calls and deletes it.
using Completion = Done;

using SharedMaps = std::array<cli::MapHandle, 2>;  // the last that a peer has shared, in order

// What a listener's peers have in common. It lasts as long as the acceptor.
struct ListenerInfo {
  Acceptor& acceptor;
  bool direct = false;     // its peers map memory themselves
  bool registers = false;  // an adapter may have to register the maps that they get
  bool trusted = true;     // until the authorities that it believed are replaced
};

// A connection. After its arrival, an I/O thread uses only the constant members, `shared` and
// set_rpc().
struct Peer : std::enable_shared_from_this<Peer>, Immovable {
  enum class Stage : std::uint8_t { kNew, kChallenged, kJoining, kIn, kOut };

  Peer(const ListenerInfo& by, zap_ep_t request, bool speaks_rpc);

  [[nodiscard]] std::string text() const { return fmt::format("{} at {}", identity.name, address); }

  // A client can be called from the start of its connection to the end.
  void set_rpc(zap_rpc_t connection);
  void tell_of_move();

  const ListenerInfo& listener_info;
  const cli::EndpointHandle ep;
  const std::string address;
  const bool plain;  // it makes no calls, and gets the default region
  const std::chrono::steady_clock::time_point since = std::chrono::steady_clock::now();

  Identity identity;
  Stage stage = Stage::kNew;
  region::Hello hello;
  region::Challenge challenge;
  bool has_other_key = false;                               // its automatic key is not the daemon's
  std::optional<cli::MainLoop::Timer> deadline;             // for logging in
  std::map<std::string, unsigned> opened;                   // the access that it has had, by region
  std::map<std::uint64_t, std::shared_ptr<Region>> claims;  // holds and drafts, by token
  std::set<std::string> published;
  std::vector<std::function<void()>> after_end;

  SharedMaps shared;

 private:
  std::mutex rpc_mutex_;
  zap_rpc_t rpc_ = nullptr;
};

using PeerPtr = std::shared_ptr<Peer>;

// A request. It has one answer, which is a failure if it is destroyed first.
class Call : Immovable {
 public:
  Call(PeerPtr from, region::Method what, std::string bytes)
      : peer(std::move(from)), method(what), argument(std::move(bytes)) {}
  ~Call() { fail(ZAP_ERR_RESOURCE, "the daemon could not carry out the request"); }

  void take(zap_rpc_request_t request) { request_ = request; }
  [[nodiscard]] bool is_awaited() const;

  void share(zap_map_t map, const std::string& message) const;  // throws Failure
  void reply(const std::string& bytes = {});
  void fail(zap_err_t status, const char* cause) noexcept;
  void fail(const Failure& failure);

  SharedMaps maps;                 // of an offer
  zap_map_t registered = nullptr;  // what the registrar has just made ready for it
  const PeerPtr peer;
  const region::Method method;
  const std::string argument;

 private:
  zap_rpc_request_t request_ = nullptr;
};

using CallPtr = std::shared_ptr<Call>;

}  // namespace libzap::daemon
