#include "daemon/cluster/member_links.hpp"

#include "cli/program.hpp"
#include "daemon/runtime/semaphore.hpp"
#include "support/units.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using region::Method;
using CallHandle = Owned<zap_rpc_future, zap_rpc_call_free>;

constexpr auto kTick = 100ms;

// A call keeps itself alive until its callback, as its waiter may give up first.
struct PendingCall {
  static void on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* /*result*/, void* context) {
    const auto pending = std::move(static_cast<PendingCall*>(context)->self);
    pending->ended.set();
  }

  CallHandle call;
  Event ended;
  std::shared_ptr<PendingCall> self;
};

}  // namespace

// One connection, to one run of a member.
class MemberLinks::Link : Immovable {
 public:
  Link(const Directory& directory, Holder holder, std::chrono::milliseconds patience)
      : directory_(directory), holder_(std::move(holder)), patience_(patience) {}

  // This blocks while it looks a host up.
  void connect(const std::string& address, zap_group_t group) {
    registers_ = cli::Address(address).can(ZAP_CAP_REGISTRATION);
    zap_rpc_options options{};
    options.size = sizeof options;
    options.group = group;
    zap_rpc_t rpc = nullptr;
    cli::check(zap_rpc_connect(&rpc, address.c_str(), &options));
    rpc_.reset(rpc);
  }

  [[nodiscard]] zap_ep_t ep() const { return zap_rpc_ep(rpc_.get()); }
  [[nodiscard]] bool registers() const { return registers_; }
  [[nodiscard]] bool leads_to(const MemberRecord& record) const {
    return record.run == holder_.run && zap_ep_connected(ep()) != 0;
  }

  Task<std::string> call(Method method, std::string request, const Segment* shared = nullptr) {
    const Semaphore::Guard place = co_await window_.acquire();
    if (shared != nullptr) {
      cli::check(zap_rpc_share(rpc_.get(), shared->map(ZAP_ACCESS_READ), nullptr, 0));
    }
    const auto pending = std::make_shared<PendingCall>();
    pending->call = start(method, request);
    pending->self = pending;
    if (!zap_rpc_then(pending->call.get(), PendingCall::on_end, pending.get())) {
      PendingCall::on_end(nullptr, nullptr, pending.get());
    }
    co_await await_end(pending->ended);
    const zap_rpc_result* result = nullptr;
    cli::check(zap_rpc_wait(pending->call.get(), 0, &result));
    if (result->outcome == ZAP_RPC_DISCONNECTED) {
      throw_if(own_cause_);
    }
    if (result->outcome != ZAP_RPC_REPLIED) {
      const bool is_refusal =
          result->outcome == ZAP_RPC_FAILED && result->code > 0 && result->code <= ZAP_ERR_LAPSED;
      throw Failure(is_refusal ? static_cast<zap_err_t>(result->code) : ZAP_ERR_CONNECT, "{}",
                    result->error);
    }
    ++answers_;
    co_return to_text(bytes_at(result->data, result->len));
  }

 private:
  CallHandle start(Method method, const std::string& request) {
    zap_rpc_call_t call = nullptr;
    cli::check(zap_rpc_call(&call, rpc_.get(), static_cast<std::uint32_t>(method), request.data(),
                            request.size(), -1));
    return CallHandle(call);
  }

  void ping() {
    const zap_rpc_result* result = nullptr;
    if (!ping_ || zap_rpc_wait(ping_.get(), 0, &result) == ZAP_ERR_OK) {
      answers_ += ping_ ? 1U : 0U;
      outcome_of([this] { ping_ = start(Method::kPing, ""); });  // the call itself tells of a loss
    }
  }

  [[noreturn]] void give_up(const Failure& cause) {
    own_cause_ = cause;
    zap_abort(ep());
    throw Failure(cause);
  }

  // It counts ticks and not time, so that a pause of this process is not held against the other.
  Task<> await_end(Event& ended) {
    std::uint64_t answers = answers_;
    for (auto silence = 0ms; !directory_.is_gone(holder_); silence += kTick) {
      const bool has_ended = co_await ended.wait(Clock::now() + kTick);
      if (has_ended) {
        co_return;
      }
      ping();
      silence = std::exchange(answers, answers_) == answers_ ? silence : 0ms;
      if (silence >= patience_) {
        give_up({ZAP_ERR_TIMEOUT, "it gave no answer within {}", format_duration(patience_)});
      }
    }
    give_up({ZAP_ERR_HOST_UNREACHABLE, "it has left the cluster"});
  }

  const Directory& directory_;
  const Holder holder_;
  const std::chrono::milliseconds patience_;
  Owned<zap_rpc, zap_rpc_free> rpc_;
  Semaphore window_{48};  // which leaves room for a ping in that of the daemon
  bool registers_ = false;
  Outcome own_cause_;  // for which this side has ended the connection
  CallHandle ping_;
  std::uint64_t answers_ = 0;
};

MemberLinks::MemberLinks(const Directory& directory, Workers& workers, Registrar& registrar,
                         const Config& config, ClusterConfig cluster)
    : directory_(directory),
      workers_(workers),
      registrar_(registrar),
      config_(config),
      cluster_(std::move(cluster)) {}

// Each side proves that it has the cluster's secret.
Task<MemberLinks::LinkPtr> MemberLinks::connect(const MemberRecord& record, std::string address) {
  using Role = region::Key::Role;
  const Holder holder{record.member.name, record.run};
  auto link = std::make_shared<Link>(directory_, holder, cluster_.lease);
  const auto dial = [&] { link->connect(address, group_.get()); };
  co_await workers_.run(dial);
  const region::Hello hello{.identity = cluster_.member,
                            .nonce = region::random_bytes(region::kNonceSize),
                            .client = region::random_bytes(region::kNonceSize),
                            .is_member = 1};
  const auto challenge =
      region::decode<region::Challenge>(co_await link->call(Method::kHello, encode(hello)));
  if (challenge.epoch != holder.run) {
    throw Failure(ZAP_ERR_CONNECT, "{} leads to another daemon",
                  address.substr(0, address.find(',')));
  }
  const auto key = region::Key::of_secret(directory_.secret());
  const std::string ours = encode(key.prove(Role::kClient, hello, challenge));
  const auto theirs = region::decode<region::Proof>(co_await link->call(Method::kProve, ours));
  if (!key.accepts(theirs, Role::kServer, hello, challenge)) {
    throw Failure(ZAP_ERR_CONNECT, "it did not prove that it is in this cluster");
  }
  log::debug("connected to the member '{}' at {}", holder.member, zap_ep_peer_addr(link->ep()));
  co_return link;
}

// After a silent address, the next try begins with the one that follows it.
Task<MemberLinks::LinkPtr> MemberLinks::link_to(const std::string& member) {
  Entry& entry = entries_[member];
  const AsyncMutex::Guard one_at_a_time = co_await entry.connecting.acquire();
  const MemberRecord* present = directory_.member(member);
  if (present == nullptr) {
    throw Failure(ZAP_ERR_HOST_UNREACHABLE, "it is away");
  }
  if (entry.link && entry.link->leads_to(*present)) {
    co_return entry.link;
  }
  entry.link.reset();
  const MemberRecord record = *present;
  const std::vector<std::string> addresses = addresses_to_try(record.member, "");
  Failure cause(ZAP_ERR_HOST_UNREACHABLE, "it has no address that leads to it from '{}'",
                cluster_.member);
  const std::size_t first = std::exchange(entry.first_to_try, 0);
  for (std::size_t tried = 0; tried < addresses.size() && entry.first_to_try == 0; ++tried) {
    const std::size_t index = (first + tried) % addresses.size();
    try {
      entry.link = co_await connect(record, config_.complete(addresses[index]));
      co_return entry.link;
    } catch (const Error& error) {
      cause = Failure(ZAP_ERR_CONNECT, "{}", error.what());
      entry.first_to_try = error.status() == ZAP_ERR_TIMEOUT ? index + 1 : 0;
    }
  }
  throw Failure(cause);
}

Task<> MemberLinks::call(std::string member, Method method, std::string request,
                         SegmentPtr shared) {
  try {
    const LinkPtr link = co_await link_to(member);
    if (zap_map_t map = shared ? shared->map(ZAP_ACCESS_READ) : nullptr;
        map != nullptr && link->registers() && Registrar::is_large(map)) {
      co_await registrar_.register_map(link->ep(), map, ZAP_USE_SHARE);
    }
    co_await link->call(method, std::move(request), shared.get());
  } catch (const Error& error) {
    // These two would ask this member's own client to try again.
    const bool is_special =
        error.status() == ZAP_ERR_NOT_CONNECTED || error.status() == ZAP_ERR_ROUTE;
    throw Failure(is_special ? ZAP_ERR_HOST_UNREACHABLE : error.status(), "the member '{}': {}",
                  member, error.what());
  }
}

void MemberLinks::close() {
  for (auto& [member, entry] : entries_) {
    if (const LinkPtr link = std::move(entry.link)) {
      zap_abort(link->ep());
    }
  }
}

}  // namespace libzap::daemon
