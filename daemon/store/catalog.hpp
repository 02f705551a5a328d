#pragma once

#include <unordered_set>

#include "daemon/store/checkpointer.hpp"
#include "daemon/store/holders.hpp"
#include "daemon/store/registry.hpp"

namespace libzap::daemon {

// The regions by name, and what they take of the limits. Only the main thread uses it.
//
// A region is *listed*, and so can be found, except while it is being made, renamed or removed.
class Catalog : Immovable {
 public:
  // Blocks until every checkpoint is loaded, and every declared region is made. `inherited` is null
  // unless this is a restart in place. A failure must not lose what that has brought along, and so
  // goes to start_failure().
  Catalog(Scheduler& scheduler, Checkpointer& checkpointer, Faults& faults, const Config& config,
          const Handover* inherited);
  [[nodiscard]] const Outcome& start_failure() const { return start_failure_; }
  void hand_over(HandoverWriter& handover) const;

  [[nodiscard]] RegionPtr find(const std::string& name) const;  // or null
  [[nodiscard]] std::vector<RegionPtr> list() const;            // by name

  // Goes through the regions whose names come after that one, until `visit` returns false. That
  // must not change the catalog.
  void visit_after(const std::string& name,
                   const std::function<bool(const RegionPtr&)>& visit) const;

  [[nodiscard]] region::Description describe(const Region& region, unsigned access) const;

  // How long it may go unused, or 0 for ever.
  [[nodiscard]] std::uint64_t expire_ms_of(const Region& region) const;

  // A persistent region has its first checkpoint when this returns. It waits while a region of that
  // name is being made or removed, so a caller that hears "exists" can open that region.
  Task<RegionPtr> create(const region::Spec& spec, const std::string& owner);

  // Makes all of the regions or none, under the limits of a configuration that is not yet in force.
  Task<> create_all(const std::vector<region::Spec>& specs, const Config::Limits& limits);

  // The steps of create(). prepare() returns a region that is not listed, for admit() or discard().
  // admit() discards it after a failure.
  Task<> await_name(const std::string& name);
  Task<RegionPtr> prepare(const region::Spec& spec, const std::string& owner);
  Task<> admit(RegionPtr region);
  Task<> discard(RegionPtr region);

  // A prepared region is *staged* while a client fills it. `maker` stands for that client.
  void stage(const RegionPtr& region, const void* maker);
  [[nodiscard]] RegionPtr find_staged(const region::Target& target, const void* maker) const;
  [[nodiscard]] bool is_staged(const Region& region) const {
    const auto found = staged_.find(region.name());
    return found != staged_.end() && found->second.region.get() == &region;
  }
  void discard_staged(const void* maker);

  // Throws Failure if the configuration or a feed decides about that region. `action` is such as
  // "removed".
  static void check_changeable(const Region& region, std::string_view action);

  Task<> remove(RegionPtr region);
  Task<> rename(RegionPtr region, std::string new_name,
                Usage::Quota quota = Usage::Quota::kEnforced);
  void check_name_is_free(const std::string& name) const;

  // For a member of a cluster. The registry has no say about the copies that it makes and removes.
  void set_registry(Registry& registry) { registry_ = &registry; }
  [[nodiscard]] const Registry* registry() const { return registry_; }  // or null
  [[nodiscard]] bool is_served(const Region& region, std::uint64_t shard = 0) const {
    return registry_ == nullptr || registry_->served_shard(region) == shard;
  }
  Task<RegionPtr> create_copy(const Checkpoint& header);
  Task<> remove_copy(RegionPtr region);

  // These three also see the regions that are not listed. The last two look at every region.
  [[nodiscard]] bool is_taken(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] RegionPtr find(std::uint64_t id) const;
  [[nodiscard]] std::unordered_set<std::uint64_t> ids() const;

  void when_listed(std::function<void(const Region&)> callback) {
    on_listed_ = std::move(callback);
  }
  void when_removed(std::function<void(const std::string& name)> callback) {
    on_removed_ = std::move(callback);
  }

  // As Region::move(). A failure stays a fault until a move works, or is no longer needed.
  Task<> move(RegionPtr region);
  void clear_move_fault(const Region& region) {
    faults_.note(region.name(), Faults::Job::kMove, {});
  }

  void set_limits(const Config& config);
  [[nodiscard]] const Usage& usage() const { return usage_; }
  [[nodiscard]] Workers& workers() { return workers_; }
  [[nodiscard]] std::uint64_t epoch() const { return context_.epoch; }
  [[nodiscard]] std::uint64_t moves() const { return moves_; }

 private:
  struct Entry {
    RegionPtr region;  // null for a name that is only kept free
    bool listed = false;
  };

  struct Staged {
    RegionPtr region;
    const void* maker;
  };

  void take_over(const RegionRecord& record);
  void restore(const Checkpoint& header);
  void allocate(Region& region) const;
  Task<RegionPtr> prepare(const Checkpoint& header);
  Task<> admit(RegionPtr region, Registry* registry);
  Task<> remove(RegionPtr region, Registry* registry);
  RegionPtr add_pending(const Checkpoint& header, Usage::Quota quota);
  Task<> allocate_all(const std::vector<RegionPtr>& regions);
  void activate(const RegionPtr& region, std::optional<Saved> saved = {});
  void set_listed(const Region& region);
  void forget(const Region& region);
  void give_name(const RegionPtr& region, const std::string& new_name, Usage::Quota quota);
  Task<> rename_in_turn(RegionPtr region, const std::string& new_name, Usage::Quota quota);
  std::string name_holders(const Space* space);

  Checkpointer& checkpointer_;
  Faults& faults_;
  Usage usage_;
  Packer packer_;
  BackingContext context_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, Staged> staged_;
  Event name_settled_;  // a region has been listed, staged or forgotten
  std::function<void(const Region&)> on_listed_;
  std::function<void(const std::string& name)> on_removed_;
  Registry* registry_ = nullptr;
  Holders holders_;
  Outcome start_failure_;
  std::uint64_t moves_ = 0;
  Workers workers_;
};

}  // namespace libzap::daemon
