#include "daemon/store/backing/versioned_backing.hpp"

#include <algorithm>

#include "support/races.hpp"

namespace libzap::daemon {
namespace {

using namespace std::chrono_literals;

// Holds the current version during a checkpoint.
class HeldSnapshot final : public Snapshot {
 public:
  explicit HeldSnapshot(VersionedBacking& backing) : backing_(backing), held_(backing.hold()) {}
  ~HeldSnapshot() override {
    attempt([this] { backing_.release(held_.token); },
            [](zap_err_t status, const char* /*cause*/) { return status; });
  }

  Bytes bytes() override { return held_.slot->value(); }
  region::HashList hashes() override { return held_.slot->hashes(); }

 private:
  VersionedBacking& backing_;
  const VersionedBacking::Claim held_;
};

}  // namespace

VersionedBacking::VersionedBacking(const BackingContext& context, const region::Spec& spec)
    : context_(context),
      name_(spec.name),
      slots_(context, name_, traffic_counter(), spec.size,
             [this](const SlotPtr& slot) { return is_in_use(slot); }),
      version_{.checksum = region::checksum_of({}), .slot = region::random_id()} {}

SegmentPtr VersionedBacking::new_head(Segment::For purpose, std::uint64_t id) const {
  auto head = std::make_shared<Segment>(Version::kPackedSize, purpose, traffic_counter(), id);
  expect_races(head->bytes());
  return head;
}

void VersionedBacking::allocate() {
  if (!Packer::is_small(size())) {
    head_ = new_head(Segment::For::kGrowth, placement_);
    current_ = slots_.allocate(Segment::For::kGrowth, version_.slot);
    write_head();
  }
}

void VersionedBacking::restore(const Checkpoint& header, const Load& load) {
  std::uint64_t checksum = 0;
  if (head_) {
    checksum = current_->adopt(header.version.length, load(current_->room()));
  } else {
    Packed whole(size());
    checksum = region::checksum_of(load(whole.room()));
    packed_ = std::make_shared<Packed>(whole.bytes().first(header.version.length));
  }
  generations_.restore(header.version.generation, header.lineage);
  // A version without a branch is of a release that made no reservations.
  if (header.version.branch != 0 && generations_.is_unreserved()) {
    generations_.skip_far_ahead();
  }
  version_.slot = std::exchange(version_, header.version).slot;
  version_.checksum = checksum;
  clock_offset_ms_ = header.clock_offset_ms;
  version_.flags = 0;
  write_head();
  if (!header.source.empty()) {
    set_source(Source::from_checkpoint(header.source));
    set_stale_cause("its source has not returned since the daemon started");
  }
}

void VersionedBacking::persist_in(const StateFolder& folder) {
  generations_.make_persistent(folder.reservation_of(name_));
  folder_ = &folder;
}

void VersionedBacking::hand_over(BackingRecord& record, HandoverWriter& handover) const {
  record.placement = placement_;
  if (head_) {
    record.segment = head_->hand_over(handover);
  } else if (packed_) {
    record.packed = to_text(packed_->bytes());
  }
  record.version = version_;
  record.clock_offset_ms = clock_offset_ms_;
  record.generations = generations_.hand_over();
  record.slots = slots_.hand_over(handover);
  for (const auto& [token, claim] : claims_) {
    ClaimRecord& added =
        record.claims.emplace_back(token, claim.slot->id(), claim.yields ? 1U : 0U);
    if (lease_ && lease_->token == token) {
      added.is_draft = 1;
      added.lease_ms = static_cast<std::uint64_t>(lease_->length.value_or(0ms).count());
    }
  }
  record.source_kind = static_cast<std::uint64_t>(source_.kind);
  record.source = source_.text;
  record.stale_cause = source_.stale_cause;
}

// Each claim is an orphan until its client is back.
void VersionedBacking::take_over(const BackingRecord& record, const StateFolder* folder) {
  constexpr auto kGrace = 5s;
  folder_ = folder;
  placement_ = record.placement;
  version_ = record.version;
  clock_offset_ms_ = record.clock_offset_ms;
  generations_.take_over(record.generations);
  source_ = {static_cast<Source::Kind>(record.source_kind), record.source, false,
             record.stale_cause};
  if (record.segment.id == 0) {
    packed_ =
        record.packed.empty() ? nullptr : std::make_shared<Packed>(region::bytes_of(record.packed));
    return;
  }
  head_ = std::make_shared<Segment>(record.segment, traffic_counter());
  expect_races(head_->bytes());
  slots_.take_over(record.slots);
  current_ = slots_.find(version_.slot);
  for (const ClaimRecord& claim : record.claims) {
    claims_[claim.token] = {slots_.find(claim.slot), Clock::now() + kGrace, claim.yields != 0};
    if (claim.is_draft != 0) {
      lease_ = Lease{claim.token, std::chrono::milliseconds(claim.lease_ms)};
    }
  }
  note_use();
}

void VersionedBacking::note_use() {
  if (head_ && Packer::is_small(size())) {
    context_.packer.note_use(*this);
  } else {
    context_.packer.forget(*this);
  }
}

bool VersionedBacking::try_to_pack() {
  if (!claims_.empty() || paused_ || slots_.is_growing() || version_.length > size()) {
    return false;
  }
  packed_ = version_.length == 0 ? nullptr : std::make_shared<Packed>(current_->value());
  head_.reset();
  current_.reset();
  slots_.clear();
  surplus_timer_.reset();
  return true;
}

// The head and the current slot keep their ids, so a peer only has to open them again.
void VersionedBacking::unpack() {
  check_open();
  if (!head_) {
    const Bytes value = packed_ ? packed_->bytes() : Bytes();
    region::HashList hashes = region::hashes_of(value);
    const Segment::For purpose = context_.packer.make_room();
    SegmentPtr head = new_head(purpose, placement_);
    current_ = slots_.allocate(purpose, version_.slot);
    copy_to(current_->room().data(), value);
    current_->adopt(value.size(), std::move(hashes));
    head_ = std::move(head);
    packed_.reset();
    write_head();
  }
  note_use();
}

void VersionedBacking::renew_maps() {
  if (head_) {
    head_->renew_maps();
    slots_.renew_maps();
  }
}

void VersionedBacking::relabel(const Version& version) {
  if (has_content() && version.generation != 0 && version.generation <= INT64_MAX / 2) {
    generations_.restore(version.generation, {});
    version_.generation = version.generation;
    version_.time_ms = version.time_ms;
    version_.branch = 0;
    if (folder_ != nullptr) {
      generations_.skip_far_ahead();
    }
    write_head();
  }
}

// The generations that a restored region has skipped must stay skipped after a crash.
Task<> VersionedBacking::prepare_to_serve() {
  const std::optional<Reservation> needed = generations_.last_reservation();
  if (needed && has_content()) {
    const Reservation wanted = *needed;
    const auto reserve = [&] { folder_->save_reservation(name_, wanted); };
    co_await context_.workers.run(reserve);
    generations_.note(wanted);
  }
}

void VersionedBacking::describe(region::Description& description) const {
  description.size =
      std::max(description.size, version_.length);  // the region may have just shrunk
  description.placement = placement_;
  description.huge_bytes = current_ ? std::min(current_->huge_bytes(), current_->capacity()) : 0;
  description.version = version_;
  description.clock_ms -= clock_offset_ms_;
  description.source = source_.text;
  description.stale_cause = source_.stale_cause;
  description.lineage = generations_.lineage();
  description.series = description.id + generations_.renumberings();
  description.route = source_.route;
  description.route.insert(description.route.begin(), {context_.epoch, name_});
}

// Whoever may read the region may read any slot, as only a checksum says what is in it.
zap_map_t VersionedBacking::map_for(const region::Target& target, unsigned access,
                                    const HasClaim& has_claim) {
  unpack();
  if (target.slot == 0) {
    return head_->map(ZAP_ACCESS_READ);
  }
  const SlotPtr slot = slots_.find(target.slot);
  if (!slot || (access == region::kReadWrite && !has_claim(writer_of(target.slot))) ||
      (target.token != 0 && !(has_claim(target.token) && is_claimed(target.token)))) {
    throw region::lapsed(name_);
  }
  return slot->map(access);
}

std::unique_ptr<Snapshot> VersionedBacking::snapshot(Checkpoint& header, Checkpointing when) {
  std::optional<Reservation> last_reservation;
  if (when == Checkpointing::kAtStop) {
    paused_ = true;
    end_lease();
    last_reservation = generations_.last_reservation();
  }
  header.lineage = generations_.lineage();
  header.source = source_.text;
  header.version = version_;
  header.clock_offset_ms = clock_offset_ms_;
  std::unique_ptr<Snapshot> snapshot;
  if (head_) {
    snapshot = std::make_unique<HeldSnapshot>(*this);
  } else {
    snapshot = std::make_unique<PackedSnapshot>(packed_ ? packed_ : std::make_shared<Packed>(0));
  }
  snapshot->last_reservation = last_reservation;
  return snapshot;
}

// A packed region has left its peers' mappings behind already.
Task<> VersionedBacking::move() {
  if (!head_) {
    co_return;
  }
  paused_ = true;
  end_claims();
  SegmentPtr head;
  SlotPtr new_slot;
  const auto copy = [&, &slot = *current_] {
    head = new_head(Segment::For::kMove, region::random_id());
    new_slot = std::make_shared<Slot>(slot.capacity(), Segment::For::kMove, traffic_counter());
    copy_to(new_slot->room().data(), slot.value());
    new_slot->adopt(slot.value().size(), slot.hashes());
  };
  const Outcome failure = co_await outcome_of(context_.workers.run(copy));
  if (!failure) {
    std::vector<SegmentPtr> old = slots_.replace_all(new_slot);
    old.push_back(std::exchange(head_, head));
    placement_ = head_->id();
    current_ = new_slot;
    version_.slot = current_->id();
    write_head();
    // Until the old head is withdrawn, the version that readers find in it must stay current.
    co_await SlotPool::revoke_maps(context_.workers, std::move(old));
  }
  paused_ = false;
  on_claims_changed();
  throw_if(failure);
}

Task<> VersionedBacking::resize(std::uint64_t size) {
  if (version_.length > size) {
    throw Failure(ZAP_ERR_BUSY, "the value of '{}' has {} bytes, and so does not fit {}", name_,
                  version_.length, size);
  }
  if (lease_ && claims_.at(lease_->token).slot->capacity() > size) {
    end_lease();
  }
  set_slot_size(size);
  co_return;
}

// Holds stay, so that what is mapped keeps its bytes.
void VersionedBacking::rename(const std::string& name) {
  name_ = name;
  end_lease();
  renew_maps();
  committed_.notify_all();
  on_claims_changed();
}

void VersionedBacking::check_not_collected(std::string_view action) const {
  if (source_.is_collected) {
    throw Failure(ZAP_ERR_BUSY, "'{}' cannot be {} while it is collected from {}", name_, action,
                  source_.text);
  }
}

Task<> VersionedBacking::close() {
  end_claims();
  closed_ = true;
  changed_.notify_all();
  committed_.notify_all();
  current_.reset();
  std::vector<SegmentPtr> all = slots_.close();
  if (head_) {
    all.push_back(std::move(head_));
  }
  packed_.reset();
  note_use();
  co_await SlotPool::revoke_maps(context_.workers, std::move(all));
}

void VersionedBacking::check_open() const {
  if (closed_) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the region '{}' has been removed", name_);
  }
}

void VersionedBacking::write_head() {
  if (head_) {
    version_.pack(head_->bytes().data());
  }
}

void VersionedBacking::set_slot_size(std::uint64_t size) {
  if (size != slots_.slot_size()) {
    unpack();
    slots_.resize(size);
    note_use();
    on_claims_changed();
  }
}

void VersionedBacking::set_source(Source source) {
  source_ = std::move(source);
  set_stale_cause(source_.stale_cause);
}

void VersionedBacking::set_stale_cause(const std::string& cause) {
  source_.stale_cause = cause;
  if (std::exchange(version_.flags, cause.empty() ? 0 : Version::kStale) != version_.flags) {
    write_head();
  }
}

Task<> VersionedBacking::watch(Time deadline) {
  co_await committed_.wait(deadline);
  check_open();
}

bool VersionedBacking::is_in_use(const SlotPtr& slot) const {
  return slot == current_ ||
         std::ranges::any_of(claims_, [&](const auto& claim) { return claim.second.slot == slot; });
}

VersionedBacking::Claim VersionedBacking::hold(bool yields) {
  unpack();
  const std::uint64_t token = region::random_id();
  claims_[token] = {current_, kNever, yields};
  return {token, current_};
}

void VersionedBacking::release(std::uint64_t token) {
  if (lease_ && lease_->token == token) {
    end_lease();
  }
  claims_.erase(token);
  on_claims_changed();
}

void VersionedBacking::end_lease() {
  if (const auto ended = std::exchange(lease_, std::nullopt)) {
    const SlotPtr slot = claims_.extract(ended->token).mapped().slot;
    if (ended->length) {  // a peer has had the slot
      slots_.retire(slot);
    }
  }
}

// The daemon's own read into the draft may still be under way, so that slot too is retired.
void VersionedBacking::end_claims() {
  if (const auto ended = std::exchange(lease_, std::nullopt)) {
    slots_.retire(claims_.at(ended->token).slot);
  }
  claims_.clear();
}

std::uint64_t VersionedBacking::writer_of(std::uint64_t slot) const {
  return lease_ && claims_.at(lease_->token).slot->id() == slot ? lease_->token : 0;
}

void VersionedBacking::renew() {
  if (lease_) {
    lease_->renewed = Clock::now();
  }
}

void VersionedBacking::orphan(std::uint64_t token, bool mapped) {
  constexpr auto kGrace = 500ms;  // in which a client that has only lost its connection is back
  if (const auto found = claims_.find(token); found != claims_.end()) {
    found->second.reclaimable_at = std::min(found->second.reclaimable_at, Clock::now() + kGrace);
    if (mapped) {
      found->second.slot->never_reuse();
    }
    changed_.notify_all();
  }
}

void VersionedBacking::adopt(std::uint64_t token) {
  if (const auto found = claims_.find(token); found != claims_.end()) {
    found->second.reclaimable_at = kNever;
    if (lease_ && lease_->token == token) {
      renew();
    }
  }
}

// Takes back the holds that yield, and those of orphans whose grace is over. Returns when the next
// grace ends. That time has passed if a hold was taken back now.
Time VersionedBacking::take_back_holds() {
  const Time now = Clock::now();
  Time first = kNever;
  std::erase_if(claims_, [&](const auto& claim) {
    const Time due = claim.second.yields ? now : claim.second.reclaimable_at;
    first = std::min(first, due);
    return due <= now;
  });
  if (first <= now) {
    on_claims_changed();
  }
  return first;
}

// When the draft may be taken from its writer, if another writer is waiting.
Time VersionedBacking::lease_expiry() const {
  if (!lease_ || !lease_->length || lease_->committing) {
    return kNever;
  }
  return std::min(lease_->renewed + *lease_->length, claims_.at(lease_->token).reclaimable_at);
}

void VersionedBacking::check_expected(const region::WaitRequest& expected) const {
  if (expected.generation != region::kAny && !expected.is_at(version_)) {
    const bool reused = expected.generation == version_.generation;
    throw Failure(ZAP_ERR_CONFLICT, "'{}' is at generation {}, {} {}", name_, version_.generation,
                  reused ? "but a crash has lost the earlier" : "not", expected.generation);
  }
}

Task<VersionedBacking::Claim> VersionedBacking::draft(const DraftRequest& request) {
  const Time give_up_at = Clock::now() + request.lease.value_or(1s);  // if memory is short
  changed_.notify_all();  // the writer at the front may no longer be wanted
  const AsyncMutex::Guard at_front = co_await writer_queue_.acquire();
  while (request.is_wanted()) {
    if (lease_ && lease_expiry() <= Clock::now()) {
      if (claims_.at(lease_->token).reclaimable_at == kNever) {
        log::warn("a writer of '{}' has stalled, and has lost its turn", name_);
      }
      end_lease();
    }
    Time look_again = lease_expiry();
    if (!lease_ && !paused_) {
      unpack();
      check_expected(request.expected);
      const Claim claim{region::random_id(), slots_.spare()};
      if (claim.slot) {
        const bool ready = co_await prepare(claim, request);
        if (ready) {
          co_return claim;
        }
        continue;
      }
      look_again = co_await make_room(give_up_at);
    }
    if (const Time now = Clock::now(); look_again > now) {
      co_await changed_.wait(std::min(look_again, now + 1min));
    }
  }
  throw Failure(ZAP_ERR_NOT_CONNECTED, "the writer of '{}' is no longer waiting", name_);
}

// Makes a spare slot the draft. Returns false if that was taken back meanwhile, or is not wanted.
// The slot is a peer's only from the end, so it need not be retired before.
Task<bool> VersionedBacking::prepare(const Claim& claim, const DraftRequest& request) {
  claims_[claim.token].slot = claim.slot;
  lease_ = Lease{claim.token, std::nullopt};
  try {
    const SlotPtr current = current_;
    const auto begin = [&] { claim.slot->begin_draft(*current, request.lazy); };
    co_await run_short_or_on_worker(claim.slot->most_work_to_begin(*current, request.lazy), begin);
  } catch (const std::exception&) {
    release(claim.token);
    throw;
  }
  if (!is_claimed(claim.token) || !request.is_wanted()) {
    release(claim.token);
    co_return false;
  }
  lease_ = Lease{claim.token, request.lease};
  co_return true;
}

// Tries to get a spare slot for a writer, and returns when to look for one again.
Task<Time> VersionedBacking::make_room(Time give_up_at) {
  if (slots_.is_growing()) {
    co_return kNever;
  }
  const Outcome shortage = co_await outcome_of(grow());
  if (!shortage || slots_.spare()) {
    co_return Clock::now();
  }
  if (const Time next_orphan = take_back_holds(); next_orphan != kNever) {
    co_return next_orphan;
  }
  if (claims_.empty() || Clock::now() >= give_up_at) {
    throw Failure(*shortage);
  }
  co_return give_up_at;  // a reader may let go first
}

// NOLINTBEGIN(misc-no-recursion): a growth that works goes on only after a suspension
Task<> VersionedBacking::grow() {
  const Outcome failure = co_await outcome_of(slots_.grow());
  changed_.notify_all();
  throw_if(failure);
  on_claims_changed();
}

// A failure is not reported here, as the next writer meets it too.
Task<> VersionedBacking::grow_in_background([[maybe_unused]] std::shared_ptr<Backing> owner,
                                            VersionedBacking& self) {
  co_await outcome_of(self.grow());
}

// Follows each change of the claims. Slots beyond the reserve stay for a while, as readers that
// needed them once will need them again.
void VersionedBacking::on_claims_changed() {
  constexpr auto kSurplusLife = 10s;
  changed_.notify_all();
  if (paused_ || !head_) {
    return;
  }
  slots_.retire_unusable();
  if (slots_.count() > SlotPool::kReserved && !surplus_timer_) {
    auto timer = std::make_unique<cli::MainLoop::Timer>(context_.scheduler.loop(), [this] {
      surplus_timer_.reset();
      if (!paused_ && !closed_) {
        slots_.retire_surplus();
        on_claims_changed();
      }
    });
    timer->start(kSurplusLife);
    surplus_timer_ = std::move(timer);
  }
  if (slots_.count() < SlotPool::kReserved && !slots_.is_growing()) {
    context_.scheduler.spawn(grow_in_background(shared_from_this(), *this));
  }
}
// NOLINTEND(misc-no-recursion)

Task<> VersionedBacking::run_short_or_on_worker(std::size_t bytes,
                                                std::function<void()> work) const {
  constexpr std::size_t kLongestHere = 128 * kKiB;
  if (bytes <= kLongestHere) {
    work();
  } else {
    co_await context_.workers.run(std::move(work));
  }
}

Task<> VersionedBacking::commit(std::uint64_t token, const Commit& commit) {
  try {
    if (!lease_ || lease_->token != token) {
      throw region::lapsed(name_);
    }
    const SlotPtr slot = claims_.at(token).slot;
    Version version = commit.version;
    if (version.length > slot->capacity()) {
      throw region::too_long(name_, version.length, slot->capacity());
    }
    lease_->committing = true;
    const auto end_draft = [&, current = current_] {
      version.checksum = slot->end_draft(*current, version.length, commit.written);
    };
    co_await run_short_or_on_worker(version.length, end_draft);
    if (commit.check_checksum && version.checksum != commit.version.checksum) {
      throw region::lapsed(name_);
    }
    const Generations::Number number = co_await reserve_number(token, commit);
    make_current(token, version, number);
    clock_offset_ms_ = commit.clock_offset_ms;
  } catch (const std::exception&) {
    release(token);
    throw;
  }
}

// Returns a number for the draft that is safe to use at once.
Task<Generations::Number> VersionedBacking::reserve_number(std::uint64_t token,
                                                           const Commit& commit) {
  while (is_claimed(token)) {
    const Generations::Number number = generations_.choose(commit.at_source);
    const std::optional<Reservation> needed = generations_.reservation_for(number);
    if (!needed) {
      co_return number;
    }
    const Reservation wanted = *needed;
    const auto reserve = [&, folder = folder_, name = name_] {
      folder->save_reservation(name, wanted);
    };
    const Outcome failure = co_await outcome_of(context_.workers.run(reserve));
    if (failure) {
      throw Failure(ZAP_ERR_REMOTE_OPERATION,
                    "nothing was committed to '{}', as its generation cannot be reserved: {}",
                    name_, failure->what());
    }
    if (is_claimed(token)) {  // or the region may have another name, and so another file
      generations_.note(wanted);
    }
  }
  throw region::lapsed(name_);
}

void VersionedBacking::make_current(std::uint64_t token, const Version& version,
                                    const Generations::Number& number) {
  const std::uint64_t branch = generations_.use(number);
  current_ = claims_.extract(token).mapped().slot;
  lease_.reset();
  version_ = {number.generation,
              version.length,
              version.checksum,
              version.time_ms,
              version.flags & Version::kStale,
              current_->id(),
              branch};
  write_head();
  committed_.notify_all();
  on_claims_changed();
}

}  // namespace libzap::daemon
