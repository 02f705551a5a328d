#pragma once

#include <unordered_map>

#include "daemon/cluster/records.hpp"
#include "daemon/etcd/etcd.hpp"

namespace libzap::daemon {

// The cluster's records, as this member last heard them from etcd. It is always the state of one
// revision, which never goes back. A pointer into it is valid until the next co_await.
class Directory : Immovable {
 public:
  // These are told after a batch of changes. They must not wait.
  struct Observer {
    std::function<void(const std::string& name)> on_region;
    std::function<void()> on_members;
    std::function<void()> on_load;
  };

  struct Load {
    std::uint64_t memory = 0;
    std::uint64_t regions = 0;
    std::uint64_t primaries = 0;  // those of them of which it is the first holder
  };

  // What an Edit has decided. It may be called again, with the record as it is by then. An absent
  // record has the id 0. A record that gets another name moves there.
  enum class Decision : std::uint8_t { kKeep, kPut, kErase };
  using Edit = std::function<Decision(Placement&)>;

  Directory(Etcd& etcd, const ClusterConfig& config, Observer observer);

  // Keeps the records up to date until etcd is closed.
  Task<> follow();
  Task<> reload();
  [[nodiscard]] bool is_loaded() const { return loads_ > 0; }

  [[nodiscard]] const Placement* find(const std::string& name) const;
  [[nodiscard]] const Placement* find(std::uint64_t id) const;
  [[nodiscard]] const std::map<std::string, Placement>& regions() const { return regions_; }
  [[nodiscard]] const MemberRecord* member(const std::string& name) const;  // unless it is leaving
  [[nodiscard]] const std::map<std::string, MemberRecord>& members() const { return members_; }
  [[nodiscard]] const std::map<std::string, Load>& loads() const { return load_of_; }
  [[nodiscard]] Load load_of(const std::string& member) const;
  [[nodiscard]] const std::string& secret() const { return secret_; }

  // A revision that every member's directory reaches. etcd's own also counts others' keys.
  [[nodiscard]] std::uint64_t revision() const { return last_change_; }

  // The ids of the regions that were removed while this member may have had a copy.
  [[nodiscard]] const std::set<std::uint64_t>& removals() const { return removals_; }
  Task<> forget_removal(std::uint64_t id);

  // Whether the member has certainly stopped using that right.
  [[nodiscard]] bool has_ended(const Tenure& tenure) const;
  [[nodiscard]] bool is_present(const Holder& holder) const;
  [[nodiscard]] bool has_restarted(const Holder& holder) const;
  [[nodiscard]] bool is_gone(const Holder& holder) const;  // and not just between two leases

  // Waits until the directory has that revision, or that region as etcd has it now.
  Task<> await_revision(std::uint64_t revision, Time deadline);
  Task<> catch_up(const std::string& name);

  // Reads a page of the records after that name from etcd.
  Task<std::vector<Placement>> read_after(const std::string& name);

  // Changes a record in one transaction, and waits until the directory shows that. It throws
  // Failure with ZAP_ERR_FLUSH if the outcome is still unknown at the deadline.
  Task<> update(std::string name, const Edit& edit, Time deadline = kNever);

  [[nodiscard]] std::string member_key() const { return prefix_ + "members/" + self_; }
  [[nodiscard]] std::string secret_key() const { return prefix_ + "secret"; }

 private:
  struct Departure {
    std::uint64_t registration = 0;
    Time seen;
    bool was_announced = false;
  };

  [[nodiscard]] std::string key_of(const std::string& name) const {
    return prefix_ + "regions/" + name;
  }
  [[nodiscard]] std::string removal_key(const std::string& member, std::uint64_t id) const;
  [[nodiscard]] std::uint64_t revision_of(const std::string& name) const;
  [[nodiscard]] bool has_been_absent_for(const std::string& member, Clock::duration time) const;
  [[nodiscard]] Etcd::Transaction transaction_for(const std::string& name, const Placement& edited,
                                                  Decision decision) const;
  Task<Etcd::Result> commit_for_certain(const Etcd::Transaction& transaction, Time deadline);
  Task<> await(const std::function<bool()>& is_done, Time deadline);
  Task<> load();
  void on_changes(const Etcd::Result& changes);
  void apply(const Etcd::Entry& entry);
  void apply_to_member(const std::string& name, const Etcd::Entry& entry);
  void apply_to_region(const std::string& name, const Etcd::Entry& entry);
  void count(const Placement& placement, bool adds);

  Etcd& etcd_;
  const std::string prefix_;
  const std::string self_;
  const std::chrono::milliseconds grace_;
  const Observer observer_;

  std::uint64_t revision_ = 0;
  std::uint64_t last_change_ = 0;
  std::map<std::string, MemberRecord> members_;
  std::map<std::string, Placement> regions_;
  std::unordered_map<std::uint64_t, const Placement*> by_id_;
  std::map<std::string, Load> load_of_;
  std::set<std::uint64_t> removals_;
  std::string secret_;
  std::map<std::string, Departure> departures_;  // the last of each member

  bool must_load_ = true;
  std::uint64_t loads_ = 0;
  Time loaded_at_;
  Outcome load_failure_;
  Event load_ended_;
  Event changed_;
};

}  // namespace libzap::daemon
