// How the directory follows etcd, and what it tells. directory_updates.cpp changes the records.
#include "daemon/cluster/directory.hpp"

#include "support/units.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;

Directory::Directory(Etcd& etcd, const ClusterConfig& config, Observer observer)
    : etcd_(etcd),
      prefix_(fmt::format("/zap/{}/", config.name)),
      self_(config.member),
      grace_(config.read_lease()),
      observer_(std::move(observer)) {}

Task<> Directory::follow() {
  const std::function<void(const Etcd::Result&)> report = [this](const Etcd::Result& changes) {
    on_changes(changes);
  };
  while (etcd_.is_open()) {
    Outcome failure;
    if (must_load_) {
      failure = load_failure_ = co_await outcome_of(load());
      load_ended_.notify_all();
    } else {
      failure = co_await outcome_of(etcd_.watch(prefix_, revision_, report));
      must_load_ = must_load_ || !failure;
    }
    if (failure) {
      log::debug("{}", failure->what());
      co_await outcome_of(etcd_.pause(100ms));
    }
  }
  load_failure_ = Failure(ZAP_ERR_NOT_CONNECTED, "the daemon is stopping");
  load_ended_.notify_all();
}

Task<> Directory::reload() {
  co_await etcd_.pause(0ms);
  if (!std::exchange(must_load_, true)) {
    etcd_.end_requests("the records are being loaded again");
  }
  co_await load_ended_.wait();
  throw_if(load_failure_);
}

Task<> Directory::load() {
  std::vector<Etcd::Entry> entries;
  std::uint64_t revision = 0;
  for (bool has_more = true; has_more;) {
    const std::string from = entries.empty() ? prefix_ : entries.back().key + '\0';
    Etcd::Result page = co_await etcd_.scan(prefix_, from, revision);
    revision = revision == 0 ? page.revision : revision;
    has_more = page.has_more;
    std::ranges::move(page.entries, std::back_inserter(entries));
  }
  members_.clear();
  regions_.clear();
  by_id_.clear();
  load_of_.clear();
  removals_.clear();
  departures_.clear();
  secret_.clear();
  last_change_ = 0;
  std::ranges::for_each(entries, [this](const Etcd::Entry& entry) { apply(entry); });
  revision_ = revision;
  must_load_ = false;
  ++loads_;
  loaded_at_ = Clock::now();
  changed_.notify_all();
  observer_.on_load();
}

void Directory::on_changes(const Etcd::Result& changes) {
  for (const Etcd::Entry& entry : changes.entries) {
    apply(entry);
    revision_ = entry.revision;
  }
  changed_.notify_all();
  const std::string regions = key_of("");
  bool has_member = false;
  for (const Etcd::Entry& entry : changes.entries) {
    has_member = has_member || entry.key.starts_with(prefix_ + "members/");
    if (entry.key.starts_with(regions)) {
      observer_.on_region(entry.key.substr(regions.size()));
    }
  }
  if (has_member) {
    observer_.on_members();
  }
}

void Directory::apply(const Etcd::Entry& entry) {
  const auto name_under = [&](const std::string& folder) {
    return entry.key.starts_with(prefix_ + folder)
               ? std::optional(entry.key.substr(prefix_.size() + folder.size()))
               : std::nullopt;
  };
  last_change_ = std::max(last_change_, entry.revision);
  const Outcome failure = outcome_of([&] {
    if (const auto region = name_under("regions/")) {
      apply_to_region(*region, entry);
    } else if (const auto member = name_under("members/")) {
      apply_to_member(*member, entry);
    } else if (const auto id = name_under("removed/" + self_ + "/"); id && entry.value) {
      removals_.insert(parse_number(*id).value_or(0));
    } else if (id) {
      removals_.erase(parse_number(*id).value_or(0));
    } else if (entry.key == secret_key()) {
      secret_ = entry.value.value_or("");
    }
  });
  if (failure) {
    log::error("the key '{}' in etcd is passed over: {}", printable(entry.key), failure->what());
  }
}

// A member that says that it is leaving has already stopped serving.
void Directory::apply_to_member(const std::string& name, const Etcd::Entry& entry) {
  const auto before = members_.extract(name);
  if (before && (!entry.value || entry.lease != before.mapped().registration)) {
    departures_[name] = {before.mapped().registration, Clock::now(),
                         before.mapped().state == MemberRecord::State::kLeaving};
  }
  if (entry.value) {
    MemberRecord record = MemberRecord::parse(name, *entry.value);
    record.registration = entry.lease;
    if (record.state == MemberRecord::State::kLeaving) {
      departures_[name] = {entry.lease, Clock::now(), true};
    }
    members_.emplace(name, std::move(record));
  }
}

void Directory::apply_to_region(const std::string& name, const Etcd::Entry& entry) {
  if (const auto before = regions_.extract(name)) {
    count(before.mapped(), false);
    if (find(before.mapped().id) == &before.mapped()) {
      by_id_.erase(before.mapped().id);
    }
  }
  if (entry.value) {
    Placement& added = regions_.emplace(name, Placement::parse(name, *entry.value)).first->second;
    added.revision = entry.revision;
    by_id_[added.id] = &added;
    count(added, true);
  }
}

void Directory::count(const Placement& placement, bool adds) {
  for (std::size_t index = 0; index < placement.holders.size(); ++index) {
    Load& load = load_of_[placement.holders[index].member];
    const std::uint64_t charge = placement.charge_of(index);
    const std::uint64_t first = index == 0 ? 1 : 0;
    load = adds ? Load{load.memory + charge, load.regions + 1, load.primaries + first}
                : Load{load.memory - charge, load.regions - 1, load.primaries - first};
  }
}

const Placement* Directory::find(const std::string& name) const {
  const auto found = regions_.find(name);
  return found == regions_.end() ? nullptr : &found->second;
}

const Placement* Directory::find(std::uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

const MemberRecord* Directory::member(const std::string& name) const {
  const auto found = members_.find(name);
  return found == members_.end() || found->second.state == MemberRecord::State::kLeaving
             ? nullptr
             : &found->second;
}

Directory::Load Directory::load_of(const std::string& member) const {
  const auto found = load_of_.find(member);
  return found == load_of_.end() ? Load() : found->second;
}

// Whoever is absent from a load may have left just before it.
bool Directory::has_been_absent_for(const std::string& member, Clock::duration time) const {
  const auto found = departures_.find(member);
  return Clock::now() >= (found == departures_.end() ? loaded_at_ : found->second.seen) + time;
}

// etcd can end a lease early, as when its leader wakes from a pause. So the wait begins only when
// the record is seen to be gone.
bool Directory::has_ended(const Tenure& tenure) const {
  const MemberRecord* present = member(tenure.member);
  if (tenure.registration == 0 ||
      (present != nullptr && present->registration == tenure.registration)) {
    return tenure.registration == 0;
  }
  const auto last = departures_.find(tenure.member);
  return (last != departures_.end() && last->second.registration == tenure.registration &&
          last->second.was_announced) ||
         has_been_absent_for(tenure.member, std::chrono::milliseconds(tenure.lease_ms));
}

bool Directory::is_present(const Holder& holder) const {
  const MemberRecord* present = member(holder.member);
  return present != nullptr && present->run == holder.run;
}

bool Directory::has_restarted(const Holder& holder) const {
  const MemberRecord* present = member(holder.member);
  return present != nullptr && present->run != holder.run;
}

bool Directory::is_gone(const Holder& holder) const {
  if (member(holder.member) != nullptr) {
    return has_restarted(holder);
  }
  const auto last = departures_.find(holder.member);
  return (last != departures_.end() && last->second.was_announced) ||
         has_been_absent_for(holder.member, grace_);
}

}  // namespace libzap::daemon
