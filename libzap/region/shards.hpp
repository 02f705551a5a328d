#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// A raw region that is spread over several members. One operation runs on all its shards at once.
// Operations keep their order, so they overlap only while all are on the same shard. A Handle owns
// it, and any thread may use it.
class Shards : public std::enable_shared_from_this<Shards>, Immovable {
 public:
  // Opens the shards after the first.
  static Task<std::shared_ptr<Shards>> open(RemoteMemory::Ptr first);
  explicit Shards(std::vector<RemoteMemory::Ptr> shards);

  // The same shards for the child of a fork.
  [[nodiscard]] std::shared_ptr<Shards> successor(Client& client) const;

  // These are as the functions of a RemoteMemory and of transfer.hpp.
  void check(zap_op_kind kind, const Ranges& ranges, Map* map) const {
    whole_.check(kind, ranges, map);
  }
  void start(const Operation& operation);
  Task<> transfer(zap_op_kind kind, Ranges ranges);
  Task<std::uint64_t> atomic(std::uint64_t offset, zap_atomic atomic);

 private:
  using Parts = std::vector<std::vector<zap_range>>;  // for each shard, at its own offsets

  struct Job {
    Operation operation;
    MapReference map;
    Parts parts;
  };

  [[nodiscard]] Parts split(std::span<const zap_range> ranges) const;
  Task<> transfer_parts(zap_op_kind kind, const Parts& parts);
  Task<> await_earlier_jobs();
  void spawn(Job job);
  static Task<> run(std::shared_ptr<Shards> self, Job job);
  Task<> run_in_turn(const Job& job);

  const std::vector<RemoteMemory::Ptr> shards_;
  const RemoteMemory whole_;  // which is never bound, and only checks operations
  std::atomic<std::size_t> unfinished_jobs_ = 0;

  // Only the client's background tasks use these.
  AsyncMutex queue_;
  std::size_t running_jobs_ = 0;
  std::optional<std::size_t> running_shard_;  // if they are all on that one
  Event job_ended_;
};

}  // namespace libzap::region
