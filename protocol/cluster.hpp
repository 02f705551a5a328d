// How a client finds the member of a cluster that has a region, and reaches it.
#pragma once

#include <chrono>

#include "protocol/protocol.hpp"

namespace libzap::region {

// The clock of leases. Unlike the usual one, it goes on while the host is asleep.
struct LeaseClock {
  using duration = std::chrono::nanoseconds;
  using time_point = std::chrono::time_point<LeaseClock>;

  static time_point now();
};

// Where a process runs.
struct Host {
  std::string kernel;   // names one boot of one machine
  std::string network;  // names a network namespace of that

  static Host own();
  bool operator==(const Host&) const = default;
  static auto fields(auto& self) { return std::tie(self.kernel, self.network); }
};

struct Member {
  std::string name;
  Host host{};
  std::vector<std::string> addresses{};

  bool operator==(const Member&) const = default;
  static auto fields(auto& self) { return std::tie(self.name, self.host, self.addresses); }
};

// Asks for the member that serves `target`, or for one that has or could have the region of `spec`.
// With neither, it asks only for `others`.
struct LocateRequest {
  Target target{};
  Spec spec{};
  std::uint64_t wants_all = 0;  // 1 if `others` are to be all members

  static auto fields(auto& self) { return std::tie(self.target, self.spec, self.wants_all); }
};

struct Location {
  Member member{};
  std::vector<Member> others{};  // a few more that the client can ask
  std::uint64_t is_current = 0;  // 0 if the answer is from a member that cannot reach etcd
  std::string cause{};           // why no member serves the region at present, or ""

  static auto fields(auto& self) {
    return std::tie(self.member, self.others, self.is_current, self.cause);
  }
};

// Returns those of the member's addresses that can lead to it from this process, the fastest
// transport first. `entry` is an address by which the caller has reached the cluster, or "". The
// results get its options, and if it is on tls, so are they all.
std::vector<std::string> addresses_to_try(const Member& member, const std::string& entry);

// A sharded region is cut into *stripes*, which go to the shards in turn.
constexpr std::uint64_t kStripeSize = 32 * kKiB;

struct ShardOffset {
  std::size_t shard;
  std::uint64_t offset;
};

constexpr ShardOffset place_in_shards(std::uint64_t offset, std::uint64_t shards) {
  const std::uint64_t stripe = offset / kStripeSize;
  return {stripe % shards, stripe / shards * kStripeSize + offset % kStripeSize};
}

constexpr std::uint64_t size_of_shard(std::uint64_t size, std::uint64_t shards, std::size_t shard) {
  const ShardOffset end = place_in_shards(size, shards);
  const std::uint64_t whole_rounds = end.offset / kStripeSize * kStripeSize;
  return shard == end.shard ? end.offset : whole_rounds + (shard < end.shard ? kStripeSize : 0);
}

}  // namespace libzap::region
