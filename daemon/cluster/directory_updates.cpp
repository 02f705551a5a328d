// The directory's requests to etcd, besides following it.
#include "daemon/cluster/directory.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;

std::string Directory::removal_key(const std::string& member, std::uint64_t id) const {
  return fmt::format("{}removed/{}/{}", prefix_, member, id);
}

std::uint64_t Directory::revision_of(const std::string& name) const {
  const Placement* found = find(name);
  return found == nullptr ? 0 : found->revision;
}

Task<> Directory::forget_removal(std::uint64_t id) {
  Etcd::Transaction transaction;
  transaction.changes.push_back({removal_key(self_, id), std::nullopt});
  co_await etcd_.commit(transaction);
  const std::function<bool()> is_done = [&] { return !removals_.contains(id); };
  co_await await(is_done, Clock::now() + 2s);
}

// A load brings all that was there before it. A watch that brings nothing has stalled.
Task<> Directory::await(const std::function<bool()>& is_done, Time deadline) {
  constexpr auto kLongestSilence = 3s;
  const std::uint64_t loads = loads_ + (must_load_ ? 1 : 0);
  while (!is_done() && loads_ <= loads) {
    if (Clock::now() >= deadline || !etcd_.is_open()) {
      throw Failure(ZAP_ERR_FLUSH, "the member '{}' has not heard the latest from etcd", self_);
    }
    const Time silent_at = Clock::now() + kLongestSilence;
    const bool has_changed = co_await changed_.wait(std::min(deadline, silent_at));
    if (!has_changed && silent_at < deadline && !must_load_) {
      etcd_.try_next_endpoint("its watch has stalled");
    }
  }
}

Task<> Directory::await_revision(std::uint64_t revision, Time deadline) {
  const std::function<bool()> is_done = [&] { return revision_ >= revision; };
  co_await await(is_done, deadline);
}

Task<> Directory::catch_up(const std::string& name) {
  const std::uint64_t known = revision_of(name);
  const Etcd::Result now = co_await etcd_.get(key_of(name));
  const std::function<bool()> is_done = [&] {
    return now.entries.empty() ? known == 0 || revision_of(name) != known
                               : revision_ >= now.entries.front().revision;
  };
  co_await await(is_done, Clock::now() + 4s);
}

Task<std::vector<Placement>> Directory::read_after(const std::string& name) {
  const std::string folder = key_of("");
  const std::string from = key_of(name) + '\0';
  const Etcd::Result page = co_await etcd_.scan(folder, from, 0);
  std::vector<Placement> placements;
  for (const Etcd::Entry& entry : page.entries) {
    outcome_of([&] {  // apply() has told of one that is damaged
      placements.push_back(
          Placement::parse(entry.key.substr(folder.size()), entry.value.value_or("")));
    });
  }
  co_return placements;
}

// A member discards a copy only on positive evidence, so a removal leaves a key for each. Without
// one, a copy that etcd does not know is entered again, which also mends an etcd that has lost all.
Etcd::Transaction Directory::transaction_for(const std::string& name, const Placement& edited,
                                             Decision decision) const {
  Etcd::Transaction transaction{{{key_of(name), revision_of(name)}}, {}};
  if (decision == Decision::kErase || edited.name() != name) {
    transaction.changes.push_back({key_of(name), std::nullopt});
  }
  if (edited.name() != name) {
    transaction.conditions.emplace_back(key_of(edited.name()), 0);
  }
  if (decision == Decision::kPut) {
    transaction.changes.push_back({key_of(edited.name()), edited.text()});
    return transaction;
  }
  std::set<std::string> members(edited.others.begin(), edited.others.end());
  for (const Holder& holder : edited.holders) {
    members.insert(holder.member);
  }
  for (const std::string& member : members) {
    transaction.changes.push_back({removal_key(member, edited.id), name});
  }
  return transaction;
}

// A transaction without an answer may take effect at any time. Once a repetition has been answered,
// the record has another revision, and the first one no longer can.
Task<Etcd::Result> Directory::commit_for_certain(const Etcd::Transaction& transaction,
                                                 Time deadline) {
  while (true) {
    try {
      Etcd::Result result = co_await etcd_.commit(transaction);
      co_return result;
    } catch (const Failure& failure) {
      if (Clock::now() >= deadline || !etcd_.is_open()) {
        throw Failure(ZAP_ERR_FLUSH, "the change may or may not have happened: {}", failure.what());
      }
    }
    co_await outcome_of(etcd_.pause(100ms));
  }
}

Task<> Directory::update(std::string name, const Edit& edit, Time deadline) {
  while (true) {
    const Placement* found = find(name);
    Placement edited = found == nullptr ? Placement{{name, 0, 0, {}}} : *found;
    const Decision decision = edit(edited);
    if (decision == Decision::kKeep) {
      co_return;
    }
    const Etcd::Transaction transaction = transaction_for(name, edited, decision);
    const Etcd::Result result = co_await commit_for_certain(transaction, deadline);
    if (result.has_succeeded) {
      co_await await_revision(result.revision, deadline);
      co_return;
    }
    const Outcome failure = co_await outcome_of(catch_up(name));
    if (edited.name() != name) {
      co_await outcome_of(catch_up(edited.name()));
    }
    if (Clock::now() >= deadline) {
      throw Failure(ZAP_ERR_FLUSH, "the change may or may not have happened: {}",
                    failure ? failure->what() : "other members keep changing the record");
    }
  }
}

}  // namespace libzap::daemon
