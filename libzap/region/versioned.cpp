#include "libzap/region/versioned.hpp"

#include <algorithm>
#include <array>

#include "libzap/region/transfer.hpp"

namespace libzap::region {
namespace {

using std::chrono::milliseconds;

// A claim is tried this often. Only a restart, a long absence, a move or a stall takes one away.
constexpr unsigned kMostClaims = 4;

void rethrow_unless_lapsed(const Failure& failure) {
  if (failure.status() != ZAP_ERR_LAPSED) {
    throw Failure(failure);
  }
}

// A slot ends with the list of its version. Returns an empty list for a version that needs none,
// and if the slot no longer has the version.
Task<HashList> read_list(RemoteMemory& slot, const Version& version) {
  const std::uint64_t size = shared_list_size(version.length);
  HashList list;
  if (size != 0 && size <= slot.size()) {
    list.resize(blocks_in(version.length));
    co_await transfer(slot, ZAP_OP_READ, slot.size() - size, room_in(list));
  }
  if (checksum_of(list) != version.checksum) {
    list.clear();
  }
  co_return list;
}

// Without a hold, a reader that is overtaken may have to fetch all of that again.
bool is_worth_a_hold(std::uint64_t missing, std::uint64_t length) {
  return missing > std::max<std::uint64_t>(4 * kMiB, length / 8);
}

}  // namespace

RemoteMemory::Ptr Versioned::find_slot(std::uint64_t id, unsigned access) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(slots_, [&](const auto& slot) {
    return slot->target().slot == id && slot->is_writable() == (access == kAllAccess);
  });
  return found == slots_.end() ? nullptr : *found;
}

Task<RemoteMemory::Ptr> Versioned::open_slot(std::uint64_t id, unsigned access) {
  constexpr std::size_t kMostKept = 16;
  RemoteMemory::Ptr slot = find_slot(id, access);
  if (!slot) {
    const Target target{name(), head_->target().id, id};
    slot = co_await RemoteMemory::open(route(), target, access);
    const std::lock_guard lock(mutex_);
    if (slots_.size() == kMostKept) {
      slots_.erase(slots_.begin());
    }
    slots_.push_back(slot);
  }
  co_return slot;
}

void Versioned::forget_slot(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  std::erase_if(slots_, [id](const auto& slot) { return slot->target().slot == id; });
}

WaitRequest Versioned::wait_request(std::uint64_t generation, milliseconds time) {
  const Version known = history_.known().seen;
  return {head_->target(), generation, static_cast<std::uint64_t>(time.count()),
          known.generation == generation ? known.time_ms : 0};
}

Task<Description> Versioned::stat() {
  const std::string request = encode(head_->target());
  Description description;
  LeaseClock::time_point asked;
  const Client::UseConnection ask = [&](const ConnectionPtr& connection) -> Task<> {
    asked = LeaseClock::now();
    std::string reply;
    if (head_->is_replicated()) {
      // A primary that is silent for a read lease is about to be replaced.
      const milliseconds read_lease(connection->greeting().lease_ms / 2);
      const milliseconds patience = std::min(read_lease, client().timeout());
      reply = co_await connection->call_within(patience, Method::kStat, request);
    } else {
      reply = co_await connection->call(Method::kStat, request, Connection::Pace::kSlow);
    }
    description = decode<Description>(reply);
  };
  co_await route().with_connection(ask, true);
  const std::lock_guard lock(mutex_);
  lease_ = {description.term, asked + milliseconds(description.lease_ms)};
  co_return description;
}

// A primary that has been replaced, and is suspended or cut off, cannot tell those who read its
// head. So a head counts only if it was read before the lease of its term had ended.
bool Versioned::is_under_lease(const Version& head) {
  const std::lock_guard lock(mutex_);
  return head.flags >> Version::kTermShift == lease_.term && LeaseClock::now() < lease_.end;
}

// Throws Failure if `version` shows that a version which this handle has seen was lost.
Task<> Versioned::check_history(const VersionHistory::Known& before, const Version& version) {
  if (VersionHistory::needs_record(before, version)) {
    const Description description = co_await stat();
    history_.check_read(before, version, &description);
  } else {
    history_.check_read(before, version, nullptr);
  }
}

Task<Claim::Ptr> Versioned::hold(bool yields) {
  const std::string request = encode(HoldRequest{head_->target(), yields ? 1U : 0U});
  const auto before = history_.known();
  Claim::Ptr held = co_await Claim::request(route(), head_->target(), Method::kHold, request);
  history_.check_read(before, held->description().version, &held->description());
  co_return held;
}

Task<Claim::Ptr> Versioned::draft(std::uint64_t expected, bool lazy) {
  if (!head_->is_writable()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", name());
  }
  const std::string request =
      encode(DraftRequest{wait_request(expected, client().timeout()), lazy ? 1U : 0U});
  const auto before = history_.known();
  Claim::Ptr draft = co_await Claim::request(route(), head_->target(), Method::kDraft, request);
  history_.check_write(before, draft->description());
  co_return draft;
}

Task<> Versioned::sync() {
  const auto before = history_.known();
  const Description description = co_await head_->sync();
  history_.check_write(before, description);
}

Task<Version> Versioned::peek() {
  constexpr unsigned kMostTries = 4;  // each of which may catch the head while it is being written
  const auto before = history_.known();
  std::array<unsigned char, Version::kPackedSize> copy{};
  std::optional<Version> version;
  for (unsigned tries = 0; tries < kMostTries && !version; ++tries) {
    co_await transfer(*head_, ZAP_OP_READ, 0, copy);
    version = Version::unpack(copy.data());
  }
  if (!version || (head_->is_replicated() && !is_under_lease(*version))) {
    const Description description = co_await stat();
    version = description.version;
  }
  co_await check_history(before, *version);
  co_return *version;
}

Task<HashList> Versioned::list_of(const Claim& claim) {
  const Version& version = claim.description().version;
  if (shared_list_size(version.length) == 0) {
    co_return HashList();
  }
  const RemoteMemory::Ptr slot = co_await open_slot(claim.target().slot, ZAP_ACCESS_READ);
  co_return co_await read_list(*slot, version);
}

// `held` is the hold of that version, or null. Only a hold can vouch for a part of a block.
Task<Versioned::Try> Versioned::try_refresh(Copy& copy, const Version& version, Claim* held) {
  RemoteMemory::Ptr slot;
  HashList list;
  if (copy.needs_list() && shared_list_size(version.length) != 0) {
    slot = co_await open_slot(version.slot, ZAP_ACCESS_READ);
    list = co_await read_list(*slot, version);
    if (list.empty()) {
      co_return Try::kOvertaken;
    }
  }
  const std::uint64_t missing = co_await copy.plan(version, std::move(list), client());
  if (missing > 0) {
    if (held == nullptr && (!copy.is_whole() || is_worth_a_hold(missing, version.length))) {
      co_return Try::kNeedsHold;
    }
    if (!slot) {
      slot = co_await open_slot(version.slot, ZAP_ACCESS_READ);
    }
    co_await copy.fetch(*slot);
    if (!copy.is_whole()) {
      co_await held->release();
    }
  }
  co_return copy.confirm(version) ? Try::kDone : Try::kOvertaken;
}

// The first tries need no call to the daemon, unless they have much to fetch. Then they take a hold
// that yields to writers. A reader that keeps being overtaken takes one that does not.
Task<> Versioned::refresh(Copy& copy, Version& found) {
  constexpr unsigned kModestTries = 2;
  bool needs_hold = false;
  for (unsigned overtaken = 0; overtaken < kModestTries + kMostClaims;) {
    Claim::Ptr held;
    if (needs_hold || overtaken >= kModestTries) {
      held = co_await hold(overtaken == 0);
      found = held->description().version;
    } else {
      found = co_await peek();
    }
    if (copy.has(found)) {
      co_return;
    }
    copy.check_fit(found.length, name());
    Try outcome = Try::kOvertaken;
    try {
      outcome = co_await try_refresh(copy, found, held.get());
    } catch (const Failure& failure) {
      rethrow_unless_lapsed(failure);
      forget_slot(found.slot);
    }
    if (outcome == Try::kDone) {
      co_return;
    }
    needs_hold = needs_hold || outcome == Try::kNeedsHold;
    overtaken += outcome == Try::kOvertaken ? 1U : 0U;
  }
  throw wrong_checksum(name(), found);
}

// Writes the blocks of `value` that the current version lacks, and returns which those were.
Task<BlockSet> Versioned::write_changes(const Claim& draft, const ScatteredValue& value,
                                        const HashList& hashes) {
  const RemoteMemory::Ptr slot = co_await open_slot(draft.target().slot, kAllAccess);
  HashList current;
  if (!hashes.empty()) {
    current = co_await read_list(*slot, draft.description().version);
  }
  BlockSet written = BlockSet::fitting_a_request(value.size());
  const std::vector<zap_range> ranges = value.ranges_in([&](std::uint64_t block) {
    return current.empty() || !has_block(current, block, hashes[block]);
  });
  for (const zap_range& range : ranges) {
    written.add_bytes(range.offset, range.len);
  }
  if (!ranges.empty()) {
    co_await transfer(*slot, ZAP_OP_WRITE, Ranges(ranges));
  }
  co_return written;
}

// It hashes the value before it takes its turn. The draft is lazy if the commit can name exactly
// the blocks that were written.
Task<Version> Versioned::store(ScatteredValue value, std::uint64_t expected) {
  const bool may_fit = value.size() <= head_->region_size();  // unless the region has grown
  const HashList hashes = may_fit && value.size() > kBlockSize ? value.hashes() : HashList();
  const bool lazy = BlockSet::fitting_a_request(value.size()).shift == 0;
  for (unsigned tries = 0; tries < kMostClaims; ++tries) {
    const Claim::Ptr claim = co_await draft(expected, lazy);
    if (value.size() > claim->capacity()) {
      throw too_long(name(), value.size(), claim->capacity());
    }
    try {
      const BlockSet written = co_await write_changes(*claim, value, hashes);
      co_return co_await commit(*claim, value.size(), written);
    } catch (const Failure& failure) {
      rethrow_unless_lapsed(failure);
      forget_slot(claim->target().slot);
    }
  }
  throw lapsed(name());
}

Task<std::optional<Version>> Versioned::watch(std::uint64_t seen, Time deadline) {
  do {
    // A silent primary is noticed only once a call is over.
    const milliseconds longest_call =
        head_->is_replicated() ? head_->member().timeout() / 2 : milliseconds(10'000);
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    const milliseconds wait = std::clamp(left, milliseconds(0), longest_call);
    const std::string request = encode(wait_request(seen, wait));
    const auto before = history_.known();
    const auto version = decode<Version>(
        co_await route().call(Method::kWatch, request, Connection::Pace::kQuick, wait));
    co_await check_history(before, version);
    if (version.generation != seen) {
      co_return version;
    }
  } while (Clock::now() < deadline);
  co_return std::nullopt;
}

Task<Version> Versioned::pull() {
  const std::string request = encode(wait_request(0, client().timeout()));
  const auto before = history_.known();
  const auto version = decode<Version>(co_await route().call(Method::kPull, request));
  co_await check_history(before, version);
  co_return version;
}

}  // namespace libzap::region
