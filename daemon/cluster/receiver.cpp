#include "daemon/cluster/receiver.hpp"

#include "daemon/collect/block_fetch.hpp"
#include "daemon/runtime/reserve.hpp"
#include "daemon/store/backing/raw_backing.hpp"
#include "support/async/completion.hpp"

namespace libzap::daemon {
namespace {

// `length` is how much it must have.
zap_map_t shared_with(const Call& call, std::uint64_t length) {
  const std::optional<RemoteMap>& map = call.maps[1];
  if (!map || map->size() < length) {
    throw Failure(ZAP_ERR_PARAMETER, "a push must follow the share of its content");
  }
  return map->get();
}

// A slot ends with the list of its version.
Task<region::HashList> read_list(const Call& call, std::uint64_t length) {
  const std::uint64_t size = region::shared_list_size(length);
  region::HashList list(size / sizeof(region::Hash));
  if (size != 0) {
    zap_map_t slot = shared_with(call, length + size);
    const Map into(std::as_writable_bytes(std::span(list)));
    const auto submit = [&](Completion* context) {
      return zap_read(call.peer->ep.get(), slot, place_in(slot, zap_map_len(slot) - size),
                      into.get(), place_in(into.get(), 0), size, context);
    };
    co_await complete(submit);
  }
  co_return list;
}

}  // namespace

// A stale replica is kept, so that only the blocks that differ travel.
Task<> Receiver::place(const PlaceRequest& request) {
  co_await context_.catalog.await_name(request.copy.name);
  const Placement* placement = context_.directory.find(request.copy.name);
  if (placement == nullptr || placement->id != request.copy.id ||
      !placement->has_other(context_.self.member)) {
    throw Failure(ZAP_ERR_BUSY, "the record of '{}' has changed", request.copy.name);
  }
  if (context_.is_draining()) {
    throw Failure(ZAP_ERR_BUSY, "it is being drained");
  }
  Checkpoint header{.spec = placement->spec_of(request.shard),
                    .id = placement->id,
                    .intact = request.intact,
                    .owner = placement->owner};
  std::erase(header.intact, context_.self.run);  // which goes on, and so is not complete
  RegionPtr region = context_.catalog.find(request.copy.name);
  if (region && ((region->id() == header.id && region->backing().is_written_in_place()) ||
                 context_.directory.removals().contains(region->id()))) {
    co_await context_.catalog.remove_copy(std::exchange(region, nullptr));
  }
  if (!region || region->id() != header.id) {
    reserve::require();
    region = co_await context_.catalog.create_copy(header);
  }
  const CopyPtr copy = context_.copy_of(region);
  copy->is_stray = true;
  copy->wanted_until = context_.deadline();
}

// This is the fence against a primary that has been replaced, and against a push that was held up.
void Receiver::check_push(const Copy& copy, const PushRequest& request) const {
  const Placement* placement = context_.record_of(*copy.region);
  if (placement == nullptr || placement->epoch != request.epoch ||
      copy.newest_push > std::pair(request.epoch, request.serial)) {
    throw Failure(ZAP_ERR_BUSY, "the push to '{}' is out of date", request.copy.name);
  }
  const std::optional<std::size_t> index = context_.own_index(*placement);
  if (index ? *index == 0 || !placement->is_replicated()
            : !placement->has_other(context_.self.member)) {
    throw Failure(ZAP_ERR_BUSY, "it is not to have a copy of '{}'", request.copy.name);
  }
}

Task<> Receiver::take_push(Call& call) {
  const auto request = call.decode<PushRequest>();
  co_await context_.directory.await_revision(request.copy.revision, context_.deadline());
  const RegionPtr region = context_.catalog.find(request.copy.name);
  if (!region || region->id() != request.copy.id) {
    throw Failure(ZAP_ERR_BUSY, "it has no copy of '{}'", request.copy.name);
  }
  const CopyPtr copy = context_.copy_of(region);
  check_push(*copy, request);
  copy->newest_push = {request.epoch, request.serial};
  ++copy->pushes;
  Task<> taking = copy->versions() != nullptr ? take_version(*copy, call, request)
                                              : take_bytes(*copy, call, request);
  Outcome failure = co_await outcome_of(std::move(taking));
  if (!failure && request.syncs != 0 && region->persists()) {
    failure = co_await outcome_of(context_.checkpointer.sync(region));
  }
  --copy->pushes;
  copy->wanted_until = context_.deadline();
  throw_if(failure);
}

Task<> Receiver::take_version(Copy& copy, Call& call, const PushRequest& request) {
  VersionedBacking& versions = *copy.versions();
  primary_.end_term(copy);
  // The draft is that of a client, which another primary has overtaken, or of an earlier push,
  // whose sender may be silent for good.
  versions.take_back_draft();
  versions.set_slot_size(request.size);
  if (versions.version().generation == request.version.generation &&
      versions.version().is_same_as(request.version)) {
    versions.follow(request.generations);
    co_return;
  }
  const auto is_newest = [&] {
    return copy.newest_push == std::pair(request.epoch, request.serial);
  };
  const VersionedBacking::DraftRequest turn{.is_wanted = is_newest, .lazy = true};
  const VersionedBacking::Claim draft = co_await versions.draft(turn);
  VersionedBacking::Commit commit{
      .version = request.version, .check_checksum = true, .of_primary = &request.generations};
  commit.confirm = [&](const VersionedBacking::Proposal& /*proposal*/) -> Task<> {
    check_push(copy, request);
    co_return;
  };
  try {
    if (request.version.length > draft.slot->capacity() ||
        request.value.size() > request.version.length) {
      throw region::too_long(request.copy.name, request.version.length, draft.slot->capacity());
    }
    if (request.version.length > PushRequest::kLongestValue) {
      co_await fill_draft(copy, call, draft, commit);
    } else {
      copy_to(draft.slot->room().data(), region::bytes_of(request.value));
      commit.written.add(0);
      context_.fetched_bytes += request.value.size();
    }
  } catch (const std::exception&) {
    versions.release(draft.token);
    throw;
  }
  co_await versions.commit(draft.token, commit);
}

Task<> Receiver::fill_draft(Copy& copy, Call& call, const VersionedBacking::Claim& draft,
                            VersionedBacking::Commit& commit) {
  const VersionedBacking& versions = *copy.versions();
  const region::HashList wanted = co_await read_list(call, commit.version.length);
  if (!versions.is_claimed(draft.token)) {
    throw region::lapsed(copy.region->name());
  }
  const std::vector<BlockRun> runs = plan_fetch(wanted, versions, *draft.slot, commit);
  const BlockFetch fetch{*call.peer,
                         shared_with(call, commit.version.length),
                         0,
                         *draft.slot,
                         [&] { return versions.is_claimed(draft.token); },
                         [this](std::size_t length) { context_.fetched_bytes += length; }};
  co_await fetch.run(context_.registrar, runs);
}

Task<> Receiver::take_bytes(Copy& copy, Call& call, const PushRequest& request) {
  const SegmentPtr segment = copy.region->backing_as<RawBacking>()->withdraw();
  if (segment->bytes().size() != request.size) {
    throw Failure(ZAP_ERR_BUSY, "'{}' has just been resized", request.copy.name);
  }
  std::vector<BlockRun> runs;
  for (std::uint64_t offset = 0; offset < request.size; offset += BlockRun::kLongest) {
    runs.push_back({offset, std::min<std::uint64_t>(BlockRun::kLongest, request.size - offset)});
  }
  const BlockFetch fetch{
      *call.peer,
      shared_with(call, request.size),
      0,
      *segment,
      [&] { return copy.newest_push == std::pair(request.epoch, request.serial); },
      [this](std::size_t length) { context_.fetched_bytes += length; }};
  co_await fetch.run(context_.registrar, runs);
  check_push(copy, request);
}

}  // namespace libzap::daemon
