// What a cluster keeps in etcd, and its form as JSON. docs/wire.md lists the keys.
#pragma once

#include "protocol/cluster.hpp"

namespace libzap::daemon {

// A member's record lasts as long as its lease in etcd, whose id is its *registration*.
struct MemberRecord {
  enum class State : std::uint8_t { kUp, kDraining, kLeaving };

  static MemberRecord parse(const std::string& name, const std::string& text);
  [[nodiscard]] std::string text() const;

  region::Member member;
  std::uint64_t run = 0;  // the daemon's epoch
  std::uint64_t memory_limit = 0;
  std::string rights{};  // a digest of the part of its configuration that gives rights
  State state = State::kUp;
  std::uint64_t registration = 0;
};

// One run of a member. What an earlier run had in memory is gone.
struct Holder {
  std::string member;
  std::uint64_t run = 0;

  bool operator==(const Holder&) const = default;
};

// A member's right to be the primary of a region, or to be making it. The right ends within
// `lease_ms` after that registration does.
struct Tenure {
  std::string member{};
  std::uint64_t registration = 0;  // or 0 if nobody has the right
  std::uint64_t lease_ms = 0;
};

// The version that a holder has found in its checkpoint after a restart.
struct Recovery {
  Holder holder;
  std::uint64_t generation = 0;
  std::uint64_t time_ms = 0;
};

// A region's record. Every holder of a replicated region has every commit that was acknowledged.
struct Placement {
  static Placement parse(const std::string& name, const std::string& text);
  [[nodiscard]] std::string text() const;

  [[nodiscard]] const std::string& name() const { return spec.name; }
  [[nodiscard]] bool is_replicated() const { return spec.replicas > 1; }
  [[nodiscard]] bool is_sharded() const { return spec.shards > 1; }
  [[nodiscard]] bool is_being_made() const { return holders.empty(); }
  [[nodiscard]] bool persists() const;
  [[nodiscard]] std::optional<std::size_t> index_of(const std::string& member) const;
  [[nodiscard]] bool has_other(const std::string& member) const;

  // The region as that holder has it, and the memory that this counts for.
  [[nodiscard]] region::Spec spec_of(std::size_t index) const;
  [[nodiscard]] std::uint64_t charge_of(std::size_t index) const;

  // These two keep `others` in step, and raise the epoch.
  void set_holders(std::vector<Holder> next);
  void drop(const std::string& member);
  void add_other(const std::string& member);

  region::Spec spec{};
  std::uint64_t id = 0;
  std::string owner{};
  std::uint64_t epoch = 0;
  std::vector<Holder> holders{};      // the primary first, or the shards in order
  std::vector<std::string> others{};  // members that may have a stale copy, or an unfinished one
  Tenure tenure{};
  bool is_declared = false;
  bool has_configured_rights = false;  // so the record follows its holder
  // If a member has entered a stored region that etcd did not know: its version, and the members
  // that have since been found to have no newer copy.
  Recovery entry{};
  std::vector<std::string> vetted{};

  std::vector<Recovery> recoveries{};  // once all holders have restarted
  std::uint64_t revision = 0;          // in etcd, or 0 if it is not there
};

}  // namespace libzap::daemon
