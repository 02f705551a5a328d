#include "daemon/cluster/primary.hpp"

#include "support/async/run_all.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;
using Decision = Directory::Decision;

// Keeps the current version in its slot.
struct HeldVersion : Immovable {
  explicit HeldVersion(VersionedBacking& of)
      : versions(of), token(of.hold().token), proposal(of.current()) {}
  ~HeldVersion() {
    attempt([this] { versions.release(token); },
            [](zap_err_t status, const char* /*cause*/) { return status; });
  }

  VersionedBacking& versions;
  const std::uint64_t token;
  const VersionedBacking::Proposal proposal;
};

Failure deposed(const Copy& copy) {
  return {ZAP_ERR_HOST_UNREACHABLE, "this member is no longer the primary of '{}'",
          copy.region->name()};
}

}  // namespace

bool Primary::has_tenure(const Copy& copy) const {
  const Placement* placement = context_.directory.find(copy.region->id());
  return placement != nullptr && context_.own_index(*placement) == 0 && copy.registration != 0 &&
         placement->tenure.registration == copy.registration;
}

void Primary::end_term(Copy& copy) {
  if (std::exchange(copy.registration, 0) != 0) {
    context_.membership.count_primary(-1);
    copy.term = 0;
    copy.versions()->set_term(0);
  }
}

Task<> Primary::begin_term(CopyPtr copy) {
  end_term(*copy);
  const AsyncMutex::Guard turn = co_await copy->commits.acquire();
  const Tenure tenure = context_.own_tenure();
  const Directory& directory = context_.directory;
  std::string predecessor;
  const Directory::Edit take_over = [&](Placement& placement) {
    if (placement.id != copy->region->id() || !context_.own_index(placement) ||
        tenure.registration == 0 ||
        (placement.tenure.member != tenure.member && !directory.has_ended(placement.tenure))) {
      return Decision::kKeep;
    }
    std::vector<Holder> holders{context_.self};
    std::ranges::copy_if(placement.holders, std::back_inserter(holders), [&](const Holder& each) {
      return each != context_.self && !directory.is_gone(each);
    });
    predecessor = placement.holders.front().member;
    placement.set_holders(std::move(holders));
    placement.tenure = tenure;
    return Decision::kPut;
  };
  co_await context_.directory.update(copy->region->name(), take_over, context_.deadline());
  copy->registration = tenure.registration;
  if (predecessor.empty() || !has_tenure(*copy)) {
    copy->registration = 0;
    co_return;
  }
  context_.membership.count_primary(1);
  VersionedBacking& versions = *copy->versions();
  if (copy->pushes > 0) {
    versions.take_back_draft();  // which its predecessor has left unfinished
  }
  const HeldVersion held(versions);
  co_await push_to_all(*copy, held.proposal, Sync::kNo);
  if (context_.membership.read_lease_left() < context_.config.read_lease() / 2) {
    co_await context_.membership.renew_read_lease();
  }
  if (has_tenure(*copy)) {
    copy->term = region::random_id() >> region::Version::kTermShift | 1U;
    versions.set_term(copy->term);
    copy->region->note_use();
    if (predecessor != tenure.member) {
      log::info("took over '{}' from the member '{}', at generation {}", copy->region->name(),
                predecessor, versions.version().generation);
    }
  }
}

Task<> Primary::push(Copy& copy, std::string member, const Proposal& proposal, Sync sync,
                     SegmentPtr raw) {
  const Placement* placement = context_.directory.find(copy.region->id());
  if (placement == nullptr || !context_.own_index(*placement) ||
      (placement->is_replicated() && !has_tenure(copy))) {
    throw deposed(copy);
  }
  PushRequest request{{placement->name(), placement->id, placement->revision},
                      placement->epoch,
                      ++pushes_,
                      sync == Sync::kYes ? 1U : 0U,
                      raw ? copy.region->size() : std::max(proposal.size, proposal.version.length),
                      proposal.version,
                      proposal.generations};
  SegmentPtr shared = std::move(raw);
  if (proposal.slot && proposal.version.length <= PushRequest::kLongestValue) {
    request.value = to_text(proposal.slot->value());
  } else if (proposal.slot) {
    shared = proposal.slot;
  }
  co_await context_.links.call(std::move(member), region::Method::kPush, region::encode(request),
                               std::move(shared));
}

Task<> Primary::push_current(Copy& copy, std::string member, Sync sync, SegmentPtr raw) {
  std::optional<HeldVersion> held;
  const Proposal none;
  const Proposal& proposal = raw ? none : held.emplace(*copy.versions()).proposal;
  co_await push(copy, std::move(member), proposal, sync, std::move(raw));
}

Task<> Primary::drop(Copy& copy, std::string member) {
  const Directory::Edit drop_it = [&](Placement& placement) {
    if (placement.id != copy.region->id() || !has_tenure(copy)) {
      throw deposed(copy);
    }
    if (!placement.index_of(member)) {
      return Decision::kKeep;
    }
    placement.drop(member);
    return Decision::kPut;
  };
  co_await context_.directory.update(copy.region->name(), drop_it, context_.deadline());
}

// A holder that takes no push for a whole lease is dropped, even if it still reaches etcd.
Task<> Primary::push_or_drop(Copy& copy, Holder holder, const Proposal& proposal, Sync sync) {
  const Time give_up_at = context_.deadline();
  Outcome failure = Failure(ZAP_ERR_HOST_UNREACHABLE, "it has left the cluster");
  for (auto pause = 2ms; !context_.directory.is_gone(holder); pause = std::min(2 * pause, 100ms)) {
    failure = co_await outcome_of(push(copy, holder.member, proposal, sync, nullptr));
    if (!failure) {
      co_return;
    }
    if (!has_tenure(copy)) {
      throw deposed(copy);
    }
    if (Clock::now() >= give_up_at) {
      break;
    }
    co_await context_.etcd.pause(pause);
  }
  const Outcome undecided = co_await outcome_of(drop(copy, holder.member));
  if (undecided) {
    throw Failure(ZAP_ERR_HOST_UNREACHABLE, "the replica on '{}' has failed, and {}", holder.member,
                  has_tenure(copy) ? "etcd has not confirmed its removal" : undecided->what());
  }
  log::warn("'{}' has lost its replica on '{}': {}", copy.region->name(), holder.member,
            failure ? failure->what() : "");
}

Task<> Primary::push_to_all(Copy& copy, const Proposal& proposal, Sync sync) {
  if (!has_tenure(copy)) {
    throw deposed(copy);
  }
  std::vector<Task<>> pushes;
  for (const Holder& holder : context_.directory.find(copy.region->id())->holders) {
    if (holder != context_.self) {
      pushes.push_back(push_or_drop(copy, holder, proposal, sync));
    }
  }
  co_await run_all(std::move(pushes));
}

// Once any replica may have the version, it can still come to light at a takeover.
Task<> Primary::commit(Copy& copy, std::uint64_t token, VersionedBacking::Commit commit) {
  bool has_pushed = false;
  commit.confirm = [&](const Proposal& proposal) {
    has_pushed = true;
    return push_to_all(copy, proposal, Sync::kNo);
  };
  const Outcome failure = co_await outcome_of(copy.versions()->commit(token, commit));
  if (failure && has_pushed) {
    throw Failure(ZAP_ERR_FLUSH, "the commit may or may not have happened: {}", failure->what());
  }
  throw_if(failure);
}

Task<> Primary::make_room(Copy& copy, std::uint64_t size) {
  const HeldVersion held(*copy.versions());
  Proposal larger = held.proposal;
  larger.size = size;
  std::vector<Task<>> pushes;
  for (const Holder& holder : context_.directory.find(copy.region->id())->holders) {
    if (holder != context_.self) {
      pushes.push_back(push(copy, holder.member, larger, Sync::kNo, nullptr));
    }
  }
  co_await run_all(std::move(pushes));
}

Task<> Primary::sync(Copy& copy) {
  const HeldVersion held(*copy.versions());
  co_await push_to_all(copy, held.proposal, Sync::kYes);
}

}  // namespace libzap::daemon
