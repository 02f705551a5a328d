#pragma once

#include "daemon/store/checkpointer.hpp"

namespace libzap::daemon {

// The regions by name, and what they take of the limits. Only the main thread uses it.
class Catalog : Immovable {
 public:
  // Blocks until every checkpoint is loaded, and every declared region is made.
  Catalog(Scheduler& scheduler, Checkpointer& checkpointer, Faults& faults, const Config& config);

  // These two pass over the regions that are being made or removed.
  [[nodiscard]] RegionPtr find(const std::string& name) const;  // or null
  [[nodiscard]] std::vector<RegionPtr> list() const;            // by name

  [[nodiscard]] region::Description describe(const Region& region, unsigned access) const {
    return region.describe(epoch(), access);
  }

  // A persistent region has its first checkpoint when this returns. It waits while a region of that
  // name is being made or removed, so a caller that hears "exists" can open that region.
  Task<RegionPtr> create(const region::Spec& spec);

  // Makes all of the regions or none, under the limits of a configuration that is not yet in force.
  Task<> create_all(const std::vector<region::Spec>& specs, const Config::Limits& limits);

  Task<> remove(RegionPtr region);
  void when_removed(std::function<void(const std::string& name)> callback) {
    on_removed_ = std::move(callback);
  }

  // As Region::move(). A failure stays a fault until a move works, or is no longer needed.
  Task<> move(RegionPtr region);
  void clear_move_fault(const Region& region) {
    faults_.note(region.name(), Faults::Job::kMove, {});
  }

  void set_limits(const Config::Limits& limits) { usage_.set_limits(limits); }
  [[nodiscard]] const Usage& usage() const { return usage_; }
  [[nodiscard]] std::uint64_t epoch() const { return context_.epoch; }
  [[nodiscard]] std::uint64_t moves() const { return moves_; }

 private:
  struct Entry {
    RegionPtr region;
    bool listed = false;
  };

  void restore(const Checkpoint& header);
  void allocate(Region& region) const;
  std::vector<RegionPtr> add_pending(const std::vector<region::Spec>& specs,
                                     const Config::Limits& limits);
  Task<> allocate_all(const std::vector<RegionPtr>& regions);
  void activate(const RegionPtr& region, std::optional<Saved> saved = {});
  void set_listed(const Region& region);
  void forget(const Region& region);

  Checkpointer& checkpointer_;
  Faults& faults_;
  Usage usage_;
  BackingContext context_;
  std::map<std::string, Entry> entries_;
  Event name_settled_;  // a region has been listed or forgotten
  std::function<void(const std::string& name)> on_removed_;
  std::uint64_t moves_ = 0;
  Workers workers_;
};

}  // namespace libzap::daemon
