#include "libzap/region/shards.hpp"

#include <algorithm>

#include "libzap/region/transfer.hpp"
#include "support/async/completion.hpp"
#include "support/async/run_all.hpp"

namespace libzap::region {
namespace {

unsigned access_of(const RemoteMemory& memory) {
  return memory.is_writable() ? kAllAccess : unsigned{ZAP_ACCESS_READ};
}

Task<> open_shard(RemoteMemory& first, std::size_t index, RemoteMemory::Ptr& opened) {
  const Target target{.name = first.target().name, .id = first.target().id, .shard = index};
  const Route route(first.client(), target);
  opened = co_await RemoteMemory::open(route, target, access_of(first));
}

std::optional<std::size_t> only_shard_in(const std::vector<std::vector<zap_range>>& parts) {
  const auto is_used = [](const std::vector<zap_range>& part) { return !part.empty(); };
  if (std::ranges::count_if(parts, is_used) != 1) {
    return std::nullopt;
  }
  return static_cast<std::size_t>(std::ranges::find_if(parts, is_used) - parts.begin());
}

}  // namespace

Task<std::shared_ptr<Shards>> Shards::open(RemoteMemory::Ptr first) {
  std::vector<RemoteMemory::Ptr> shards(first->shards());
  std::vector<Task<>> opens;
  for (std::size_t index = 1; index < shards.size(); ++index) {
    opens.push_back(open_shard(*first, index, shards[index]));
  }
  co_await run_all(std::move(opens));
  shards.front() = std::move(first);
  co_return std::make_shared<Shards>(std::move(shards));
}

Shards::Shards(std::vector<RemoteMemory::Ptr> shards)
    : shards_(std::move(shards)),
      whole_(shards_.front()->route(), shards_.front()->target(), access_of(*shards_.front()),
             shards_.front()->region_size(), Description()) {}

std::shared_ptr<Shards> Shards::successor(Client& client) const {
  std::vector<RemoteMemory::Ptr> shards;
  shards.reserve(shards_.size());
  for (const RemoteMemory::Ptr& inherited : shards_) {
    shards.push_back(std::make_shared<RemoteMemory>(client, *inherited));
  }
  return std::make_shared<Shards>(std::move(shards));
}

Shards::Parts Shards::split(std::span<const zap_range> ranges) const {
  Parts parts(shards_.size());
  for (zap_range range : ranges) {
    while (range.len > 0) {
      const std::size_t length = std::min(range.len, kStripeSize - range.offset % kStripeSize);
      const ShardOffset place = place_in_shards(range.offset, shards_.size());
      append_range(parts[place.shard], {place.offset, range.buf, length});
      range = {range.offset + length, pointer_to(address_of(range.buf) + length),
               range.len - length};
    }
  }
  return parts;
}

// A shard on this host is copied by the caller's thread, so it starts after the others.
Task<> Shards::transfer_parts(zap_op_kind kind, const Parts& parts) {
  const Company company = only_shard_in(parts) ? Company::kAlone : Company::kBesideOthers;
  std::vector<Task<>> transfers;
  std::vector<Task<>> copies;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (RemoteMemory& shard = *shards_[index]; !parts[index].empty()) {
      (shard.find_view() ? copies : transfers)
          .push_back(region::transfer(shard, kind, Ranges(parts[index]), company));
    }
  }
  std::ranges::move(copies, std::back_inserter(transfers));
  return run_all(std::move(transfers));
}

// It goes in rounds, so that the lists of ranges stay small.
Task<> Shards::transfer(zap_op_kind kind, Ranges ranges) {
  constexpr std::size_t kMostBytes = 1024 * kMiB;
  constexpr std::size_t kMostRanges = 65536;
  check(kind, ranges, nullptr);
  co_await await_earlier_jobs();
  std::vector<zap_range> round;
  for (RangeCutter cutter(ranges); !cutter.at_end();) {
    cutter.cut(round, kMostBytes, kMostRanges);
    const Parts parts = split(round);
    co_await transfer_parts(kind, parts);
  }
}

Task<std::uint64_t> Shards::atomic(std::uint64_t offset, zap_atomic atomic) {
  whole_.check({ZAP_OP_ATOMIC, offset, sizeof atomic.previous});
  co_await await_earlier_jobs();
  const ShardOffset place = place_in_shards(offset, shards_.size());
  co_return co_await atomic_on(*shards_[place.shard], place.offset, atomic);
}

// A job without parts ends once those before it have.
Task<> Shards::await_earlier_jobs() {
  if (unfinished_jobs_ > 0) {
    const auto submit = [this](Completion* context) {
      const Operation nothing{.done = Completion::on_done, .context = context};
      return attempt([&] { spawn({nothing, nullptr, {}}); }, set_error);
    };
    co_await complete(submit);
  }
}

void Shards::start(const Operation& operation) {
  whole_.check(operation);
  const zap_range single{operation.offset, const_cast<void*>(operation.data), operation.length};
  spawn({operation, share_reference(*operation.map),
         split(operation.ranges.empty() ? std::span(&single, 1) : operation.ranges)});
}

void Shards::spawn(Job job) {
  ++unfinished_jobs_;
  try {
    whole_.client().spawn(run(shared_from_this(), std::move(job)));
  } catch (...) {
    --unfinished_jobs_;
    throw;
  }
}

Task<> Shards::run(std::shared_ptr<Shards> self, Job job) {
  zap_err_t status = ZAP_ERR_OK;
  try {
    co_await self->run_in_turn(job);
  } catch (const std::exception&) {
    status = record_current_exception();
  }
  job.map.reset();
  --self->unfinished_jobs_;
  job.operation.done(status, job.operation.context);
}

Task<> Shards::run_in_turn(const Job& job) {
  const std::optional<std::size_t> shard = only_shard_in(job.parts);
  std::vector<Completion> completions(job.parts.size());
  AsyncMutex::Guard at_front = co_await queue_.acquire();
  while (running_jobs_ > 0 && (!shard || shard != running_shard_)) {
    co_await job_ended_.wait();
  }
  ++running_jobs_;
  running_shard_ = shard;
  for (std::size_t index = 0; index < job.parts.size(); ++index) {
    const auto submit = [&](Completion* context) {
      const Operation part{.kind = job.operation.kind,
                           .map = job.map.get(),
                           .data = pointer_to(job.map->address()),
                           .done = Completion::on_done,
                           .context = context,
                           .ranges = job.parts[index]};
      return attempt([&] { shards_[index]->start(part); }, set_error);
    };
    if (!job.parts[index].empty()) {
      completions[index].start(submit);
    }
  }
  at_front.reset();
  for (Completion& completion : completions) {
    co_await completion.wait();
  }
  --running_jobs_;
  job_ended_.notify_all();
  std::ranges::for_each(completions, &Completion::check);
}

}  // namespace libzap::region
