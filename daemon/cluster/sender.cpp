#include "daemon/cluster/sender.hpp"

#include "daemon/store/backing/raw_backing.hpp"
#include "support/units.hpp"

namespace libzap::daemon {

using namespace std::chrono_literals;
using Decision = Directory::Decision;

std::uint64_t Sender::missing_replicas(const Placement& placement) const {
  const auto staying = std::ranges::count_if(placement.holders, [this](const Holder& holder) {
    const MemberRecord* record = context_.directory.member(holder.member);
    return record == nullptr || record->state != MemberRecord::State::kDraining;
  });
  return placement.spec.replicas -
         std::min(placement.spec.replicas, static_cast<std::uint64_t>(staying));
}

std::vector<Holder> Sender::receivers(const Placement& placement) const {
  return context_.candidates(placement, context_.own_index(placement).value_or(0),
                             placement.holders);
}

std::string Sender::obstacle(const Copy& copy, const Placement& placement) const {
  const auto* raw = copy.region->backing_as<RawBacking>();
  if (copy.region->is_declared()) {
    return "the configuration declares it";
  }
  if (raw == nullptr && copy.versions()->source().is_collected) {
    return "it is collected";
  }
  if (raw != nullptr && raw->has_pointer()) {
    return "a client has it mapped";
  }
  if (std::ranges::none_of(context_.directory.members(), [&](const auto& each) {
        return each.second.state == MemberRecord::State::kUp && !placement.index_of(each.first);
      })) {
    return "no member is up that has no part of it yet";
  }
  if (receivers(placement).empty()) {
    return fmt::format("no member that lacks it has room for {}",
                       format_size(placement.charge_of(context_.own_index(placement).value_or(0))));
  }
  return "";
}

void Sender::start(const CopyPtr& copy) {
  if (!copy->is_being_sent) {
    context_.scheduler.spawn(run(copy));
  }
}

Task<> Sender::run(CopyPtr copy) {
  copy->is_being_sent = true;
  ++sending_;
  const Outcome failure = co_await outcome_of(send(*copy));
  --sending_;
  const std::string fault = failure ? fmt::format("cannot copy '{}' to another member: {}",
                                                  copy->region->name(), failure->what())
                                    : "";
  if (std::exchange(copy->fault, fault) != fault && failure && context_.etcd.is_open()) {
    log::warn("{}", fault);
  }
  if (failure) {
    co_await outcome_of(context_.etcd.pause(1s));
  }
  copy->is_being_sent = false;
  context_.look_at(copy->region->name());
}

// Each member that could take it has its turn before any is asked again.
Task<> Sender::send(Copy& copy) {
  constexpr std::size_t kEpochsKept = 16;
  const Semaphore::Guard turn = co_await turns_.acquire();
  const Placement* placement = context_.record_of(*copy.region);
  if (placement == nullptr || !obstacle(copy, *placement).empty() ||
      (placement->is_replicated() ? missing_replicas(*placement) == 0 : !context_.is_draining())) {
    co_return;
  }
  const std::vector<Holder> all = receivers(*placement);
  const auto fresh = std::ranges::find_if(
      all, [&](const Holder& each) { return !copy.refused_by.contains(each.member); });
  if (fresh == all.end()) {
    copy.refused_by.clear();
  }
  const Holder to = fresh == all.end() ? all.front() : *fresh;
  copy.refused_by.insert(to.member);

  PlaceRequest request{{placement->name(), placement->id},
                       context_.own_index(*placement).value_or(0)};
  if (copy.versions() == nullptr) {
    request.intact = copy.region->header().intact;
    request.intact.insert(request.intact.begin(), context_.self.run);
    request.intact.resize(std::min(request.intact.size(), kEpochsKept));
  }
  const Directory::Edit announce = [&](Placement& edited) {
    if (edited.id != request.copy.id || edited.has_other(to.member) || edited.index_of(to.member)) {
      return Decision::kKeep;
    }
    edited.add_other(to.member);
    return Decision::kPut;
  };
  co_await context_.directory.update(request.copy.name, announce, context_.deadline());
  request.copy.revision = context_.directory.revision();
  co_await context_.links.call(to.member, region::Method::kPlace, region::encode(request));
  if (copy.versions() != nullptr) {
    co_await send_versions(copy, to);
  } else {
    co_await send_bytes(copy, to);
  }
  copy.refused_by.clear();
  log::info("copied '{}' to the member '{}'", copy.region->name(), to.member);
}

// The receiver takes itself out of the others before it discards a copy.
Task<> Sender::enter_holder(Copy& copy, const Holder& to) {
  const Directory::Edit enter = [&](Placement& placement) {
    const std::optional<std::size_t> index = context_.own_index(placement);
    if (placement.id == copy.region->id() && placement.index_of(to.member)) {
      return Decision::kKeep;
    }
    if (placement.id != copy.region->id() || !index || !placement.has_other(to.member) ||
        !context_.directory.is_present(to) ||
        (placement.is_replicated() && !primary_.has_tenure(copy))) {
      throw Failure(ZAP_ERR_BUSY, "its record has changed meanwhile");
    }
    std::vector<Holder> holders = placement.holders;
    (placement.is_replicated() ? holders.emplace_back() : holders[*index]) = to;
    placement.set_holders(std::move(holders));
    return Decision::kPut;
  };
  co_await context_.directory.update(copy.region->name(), enter);
}

// Commits go on during the first push, and wait only for the second. A region that moves must be
// out of its readers' reach before the receiver can commit.
Task<> Sender::send_versions(Copy& copy, const Holder& to) {
  const bool moves = copy.region->header().spec.replicas <= 1;
  co_await primary_.push_current(copy, to.member, Primary::Sync::kYes);
  const AsyncMutex::Guard turn = co_await copy.commits.acquire();
  co_await primary_.push_current(copy, to.member, Primary::Sync::kYes);
  if (moves) {
    copy.versions()->check_not_collected("moved");
    copy.is_withdrawn = true;
    copy.versions()->renew_maps();
  }
  const Outcome failure = co_await outcome_of(enter_holder(copy, to));
  copy.is_withdrawn = failure && failure->status() == ZAP_ERR_FLUSH && moves;  // at a stop
  throw_if(failure);
}

// Its clients wait in kOpen meanwhile.
Task<> Sender::send_bytes(Copy& copy, const Holder& to) {
  const Region::Moving moving = copy.region->begin_move();
  const AsyncMutex::Guard turn = co_await copy.region->lock_maintenance();
  RawBacking& raw = *copy.region->backing_as<RawBacking>();
  if (raw.has_pointer() || context_.catalog.find(copy.region->name()) != copy.region) {
    throw Failure(ZAP_ERR_BUSY, "a client has mapped it, or has removed it");
  }
  co_await primary_.push_current(copy, to.member, Primary::Sync::kYes, raw.withdraw());
  const Outcome failure = co_await outcome_of(enter_holder(copy, to));
  copy.is_withdrawn = failure && failure->status() == ZAP_ERR_FLUSH;  // at a stop
  throw_if(failure);
}

}  // namespace libzap::daemon
