#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

// The way to whichever daemon can take a call. For a single daemon, that is the client itself. In a
// cluster the route finds the member, remembers it, and finds the next if that one fails or has
// given the region up. Any thread may use it. Its owner keeps the client alive.
class Route {
 public:
  using UseMember = std::function<Task<>(Client& member, const ConnectionPtr&)>;

  // To any member, or to the one that serves a region or a shard. With a `spec`, it leads to a
  // member that has room if there is no such region yet.
  explicit Route(Client& client) : client_(client) {}
  Route(Client& client, const Target& target) : client_(client), wanted_{.target = target} {}
  Route(Client& client, const Spec& spec) : client_(client), wanted_{.spec = spec} {}

  // To that very member.
  Route(Client& client, const Member& member)
      : client_(client), member_(&client.members().client_for(member)), is_pinned_(true) {}

  // The second form leads only to the region with that id.
  Route(const Route& other) : Route(other, other.wanted_.target.id) {}
  Route(const Route& other, std::uint64_t id)
      : client_(other.client_),
        wanted_(other.wanted_),
        member_(other.member_.load()),
        is_pinned_(other.is_pinned_) {
    wanted_.target.id = id;
  }
  Route& operator=(const Route&) = delete;
  ~Route() = default;

  // Keeps to the member that last answered. The route must not be shared yet.
  void pin() { is_pinned_ = member_ != nullptr; }

  [[nodiscard]] Client& client() const { return client_; }

  // These are as Client::with_connection() and Client::call().
  Task<> with_member(const UseMember& use, bool harmless = false);
  Task<> with_connection(const Client::UseConnection& use, bool harmless = false);
  Task<std::string> call(Method method, std::string request,
                         Connection::Pace pace = Connection::Pace::kSlow,
                         std::chrono::milliseconds extra = {});

  // Makes a call that must not happen twice. `what` names it, in case its outcome is unknown.
  Task<std::string> call_once(Method method, std::string request, std::string_view what);

  // Throws the loss of a connection to `member` if the client's timeout is spent.
  void check_not_final(const Client& member, const ConnectionLost& lost) const;

 private:
  // The tries of one call.
  struct Search {
    Time began = kNever;  // to fail
    std::string answer;   // of the last member that said why, which a silent guide must not hide
  };

  [[nodiscard]] bool has_region() const {
    return !wanted_.target.name.empty() || !wanted_.spec.name.empty();
  }
  Task<bool> is_in_cluster();
  Task<> use_cluster(const UseMember& use, bool harmless);
  Task<Client*> find_member();
  void note_failure(Client* member, const Failure& failure, Search& search);
  [[nodiscard]] std::string explain(const Client* member, const Failure& failure) const;

  Client& client_;
  LocateRequest wanted_{};
  std::atomic<Client*> member_ = nullptr;
  bool is_pinned_ = false;
};

// Returns the members that are up. There are none for a single daemon.
Task<std::vector<Member>> list_members(Client& client);

}  // namespace libzap::region
