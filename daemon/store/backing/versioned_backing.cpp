// The memory of a VersionedBacking. versioned_backing_claims.cpp has its holds, drafts and commits.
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
  take_back_draft();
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
    Version head = version_;
    head.flags |= term_ << Version::kTermShift;
    head.pack(head_->bytes().data());
  }
}

// Without a term, the readers of the head must open it again, and so find the next primary.
void VersionedBacking::set_term(std::uint64_t term) {
  term_ = term;
  write_head();
  if (term == 0 && head_) {
    head_->renew_maps();
  }
  committed_.notify_all();
  changed_.notify_all();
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

}  // namespace libzap::daemon
