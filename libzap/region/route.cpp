#include "libzap/region/route.hpp"

#include <algorithm>

namespace libzap::region {
namespace {

using std::chrono::milliseconds;

bool is_lost(const Failure& failure) {
  return dynamic_cast<const ConnectionLost*>(&failure) != nullptr;
}

Task<> use_nothing(const ConnectionPtr& /*connection*/) { co_return; }

}  // namespace

Task<bool> Route::is_in_cluster() {
  if (!client_.members().is_known()) {
    const Client::UseConnection log_in = use_nothing;
    co_await client_.with_connection(log_in, true);
  }
  co_return client_.members().is_cluster() && wanted_.target.name != kDefaultRegion;
}

Task<> Route::with_member(const UseMember& use, bool harmless) {
  const bool in_cluster = co_await is_in_cluster();
  if (!in_cluster) {
    const Client::UseConnection use_client = [&](const ConnectionPtr& connection) {
      return use(client_, connection);
    };
    try {
      co_await client_.with_connection(use_client, harmless);
      co_return;
    } catch (const Failure& failure) {
      if (failure.status() != ZAP_ERR_ROUTE || is_lost(failure)) {
        throw;  // otherwise the daemon has joined a cluster
      }
    }
  }
  co_await use_cluster(use, harmless);
}

// A member whose connection has ended may be gone, and the guide can tell that sooner.
Task<Client*> Route::find_member() {
  if (Client* known = member_; known != nullptr && (is_pinned_ || known->is_connected())) {
    co_return known;
  }
  if (!has_region()) {
    co_return &client_.members().guide();
  }
  const Location location = co_await client_.members().locate(wanted_);
  co_return member_ = &client_.members().client_for(location.member);
}

std::string Route::explain(const Client* member, const Failure& failure) const {
  if (member == nullptr || member == &client_ || !is_lost(failure)) {
    return failure.what();
  }
  const std::string& region = wanted_.target.name;
  return fmt::format("cannot reach the member '{}'{}: {}",
                     member->member().substr(member->member().find('/') + 1),
                     region.empty() ? "" : fmt::format(" for '{}'", region), failure.what());
}

void Route::check_not_final(const Client& member, const ConnectionLost& lost) const {
  if (&member == &client_
          ? client_.is_final(lost)
          : lost.status() == ZAP_ERR_TIMEOUT && member.timeout() == client_.timeout()) {
    throw Failure(lost.status(), "{}", explain(&member, lost));
  }
}

// Throws the failure of a try, unless another is to follow. `member` is null if none was found.
void Route::note_failure(Client* member, const Failure& failure, Search& search) {
  const bool is_answer = !is_lost(failure);
  if (is_answer && failure.status() != ZAP_ERR_ROUTE) {
    throw Failure(failure);
  }
  if (is_answer && is_pinned_ && has_region()) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "{}", failure.what());
  }
  if (member != nullptr && !is_pinned_) {
    Client* failed = member;
    member_.compare_exchange_strong(failed, nullptr);
    client_.members().note_failure(*member);
  }
  if (is_answer || (member != nullptr && has_region())) {
    search.answer = is_answer ? failure.what() : "";
  }
  const bool was_silent = failure.status() == ZAP_ERR_TIMEOUT && member != nullptr;
  search.began =
      std::min(search.began, Clock::now() - (was_silent ? member->timeout() : milliseconds()));
  if (Clock::now() - search.began >= client_.timeout()) {
    throw search.answer.empty() ? ConnectionLost(failure.status(), "{}", explain(member, failure))
                                : ConnectionLost(ZAP_ERR_HOST_UNREACHABLE, "{}", search.answer);
  }
}

Task<> Route::use_cluster(const UseMember& use, bool harmless) {
  constexpr Clock::duration kShortestPause = milliseconds(5);
  constexpr Clock::duration kLongestPause = milliseconds(200);
  Client* member = nullptr;
  const Client::UseConnection use_member = [&](const ConnectionPtr& connection) {
    return use(*member, connection);
  };
  for (Search search;;) {
    try {
      member = nullptr;
      member = co_await find_member();
      co_await member->use_connection(use_member, harmless);
      co_return;
    } catch (const Failure& failure) {
      note_failure(member, failure, search);
    }
    const auto pause = std::clamp((Clock::now() - search.began) / 4, kShortestPause, kLongestPause);
    co_await client_.pause_until(Clock::now() + pause);
  }
}

Task<> Route::with_connection(const Client::UseConnection& use, bool harmless) {
  const UseMember use_it = [&](Client& /*member*/, const ConnectionPtr& connection) {
    return use(connection);
  };
  co_await with_member(use_it, harmless);
}

Task<std::string> Route::call(Method method, std::string request, Connection::Pace pace,
                              milliseconds extra) {
  std::string reply;
  const Client::UseConnection make_call = [&](const ConnectionPtr& connection) -> Task<> {
    reply = co_await connection->call(method, request, pace, extra);
  };
  co_await with_connection(make_call, true);
  co_return reply;
}

Task<std::string> Route::call_once(Method method, std::string request, std::string_view what) {
  std::string reply;
  const Client::UseConnection make_call = [&](const ConnectionPtr& connection) -> Task<> {
    // A connection that was dead, or a daemon that is about to restart, then leaves no doubt.
    co_await connection->call(Method::kAnnounce, "", Connection::Pace::kSlow);
    try {
      reply = co_await connection->call(method, request, Connection::Pace::kSlow);
    } catch (const CallDeferred&) {
      throw;
    } catch (const ConnectionLost& lost) {
      throw Failure(ZAP_ERR_FLUSH, "{} may or may not have happened: {}", what, lost.what());
    }
  };
  co_await with_connection(make_call);
  co_return reply;
}

Task<std::vector<Member>> list_members(Client& client) {
  std::vector<Member> members;
  const std::string request = encode(LocateRequest{.wants_all = 1});
  const Client::UseConnection ask = [&](const ConnectionPtr& connection) -> Task<> {
    if (!connection->greeting().member.empty()) {
      members = decode<Location>(co_await connection->call(Method::kLocate, request)).others;
    }
  };
  if (!client.members().is_known() || client.members().is_cluster()) {
    Route route(client);
    co_await route.with_connection(ask, true);
  }
  co_return members;
}

}  // namespace libzap::region
