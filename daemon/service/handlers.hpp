// The daemon's calls. A new call is a region::Method, a function here, and a row of the table in
// handlers.cpp.
#pragma once

#include "daemon/access/authenticator.hpp"
#include "daemon/access/enforcer.hpp"
#include "daemon/cluster/cluster.hpp"
#include "daemon/collect/collector.hpp"
#include "daemon/peers/fence.hpp"

namespace libzap::daemon {

// What a handler may use.
struct CallContext {
  Scheduler& scheduler;
  Catalog& catalog;
  Checkpointer& checkpointer;
  AccessControl& access;
  Enforcer& enforcer;
  Authenticator& authenticator;
  Sessions& sessions;
  Collector& collector;
  Registrar& registrar;
  const Fence& fence;
  Cluster* cluster;  // null for a single daemon
  std::function<std::string(const Identity& asker)> status;
  std::function<std::string(const ListenerInfo& listener)> rails;
};

// A handler runs on the main thread. It returns the encoded reply, or throws the failure.
using Reply = Task<std::string>;

struct Handler {
  // What a restart in place does about a call. It lets the first two kinds finish, and meanwhile
  // has later ones wait.
  enum class Kind : std::uint8_t { kLong, kCommit, kRepeatable };

  region::Method method;
  Peer::Stage stage;  // in which a peer may make the call
  Reply (*run)(CallContext& daemon, Call& call);
  Kind kind = Kind::kRepeatable;
  bool is_announced = false;
};

// The table of all calls.
std::span<const Handler> handlers();

// Throws Failure unless the caller is in that stage. A handler that has waited calls this again
// before it grants anything.
void require_stage(const Call& call, Peer::Stage stage = Peer::Stage::kLoggedIn);

namespace handle {

// login_handlers.cpp
Reply hello(CallContext& daemon, Call& call);
Reply prove(CallContext& daemon, Call& call);

// rail_handlers.cpp
Reply rails(CallContext& daemon, Call& call);
Reply fence(CallContext& daemon, Call& call);
Reply report(CallContext& daemon, Call& call);

// region_handlers.cpp
Reply list(CallContext& daemon, Call& call);
Reply stat(CallContext& daemon, Call& call);
Reply open(CallContext& daemon, Call& call);
Reply keep(CallContext& daemon, Call& call);
Reply close(CallContext& daemon, Call& call);
Reply announce(CallContext& daemon, Call& call);
Reply sync(CallContext& daemon, Call& call);
Reply sync_all(CallContext& daemon, Call& call);
Reply status(CallContext& daemon, Call& call);

// admin_handlers.cpp
Reply create(CallContext& daemon, Call& call);
Reply stage(CallContext& daemon, Call& call);
Reply admit(CallContext& daemon, Call& call);
Reply remove(CallContext& daemon, Call& call);
Reply remove_matching(CallContext& daemon, Call& call);
Reply resize(CallContext& daemon, Call& call);
Reply rename(CallContext& daemon, Call& call);
Reply copy(CallContext& daemon, Call& call);
Reply grant(CallContext& daemon, Call& call);
Reply revoke(CallContext& daemon, Call& call);

// version_handlers.cpp
Reply hold(CallContext& daemon, Call& call);
Reply draft(CallContext& daemon, Call& call);
Reply renew(CallContext& daemon, Call& call);
Reply commit(CallContext& daemon, Call& call);
Reply release(CallContext& daemon, Call& call);
Reply watch(CallContext& daemon, Call& call);
Reply pull(CallContext& daemon, Call& call);

// producer_handlers.cpp
Reply publish(CallContext& daemon, Call& call);
Reply notify(CallContext& daemon, Call& call);
Reply withdraw(CallContext& daemon, Call& call);

// cluster_handlers.cpp
Reply locate(CallContext& daemon, Call& call);
Reply list_cluster(CallContext& daemon, Call& call);
Reply touch(CallContext& daemon, Call& call);
Reply members(CallContext& daemon, Call& call);
Reply drain(CallContext& daemon, Call& call);
Reply place(CallContext& daemon, Call& call);
Reply push(CallContext& daemon, Call& call);
Reply settle(CallContext& daemon, Call& call);
Reply remove_for(CallContext& daemon, Call& call);

}  // namespace handle

}  // namespace libzap::daemon
