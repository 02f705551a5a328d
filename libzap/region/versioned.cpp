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

// On an I/O thread, a large value is hashed in slices, so that the thread's endpoints get turns.
Task<std::uint64_t> checksum_of(Bytes value, const Client& client) {
  constexpr std::size_t kSlice = 4 * kMiB;
  const bool may_block = co_await MayBlock();
  if (may_block || value.size() <= kSlice) {
    co_return checksum_of_value(value);
  }
  RunningChecksum checksum;
  for (std::size_t done = 0; done < value.size(); done += kSlice) {
    client.check_not_freed();
    checksum.add(value.subspan(done, std::min(kSlice, value.size() - done)));
    co_await Yield();
  }
  co_return checksum.value();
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
    slot = co_await RemoteMemory::open(client(), target, access);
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

std::string Versioned::wait_request(std::uint64_t generation, milliseconds time) {
  const Version known = history_.known().seen;
  return encode(WaitRequest{head_->target(), generation, static_cast<std::uint64_t>(time.count()),
                            known.generation == generation ? known.time_ms : 0});
}

Task<Description> Versioned::stat() {
  co_return decode<Description>(co_await client().call(Method::kStat, encode(head_->target())));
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

Task<Claim::Ptr> Versioned::hold() {
  const auto before = history_.known();
  Claim::Ptr held =
      co_await Claim::request(client(), head_->target(), Method::kHold, encode(head_->target()));
  history_.check_read(before, held->description().version, &held->description());
  co_return held;
}

Task<Claim::Ptr> Versioned::draft(std::uint64_t expected) {
  if (!head_->is_writable()) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", name());
  }
  const std::string request = wait_request(expected, client().timeout());
  const auto before = history_.known();
  Claim::Ptr draft = co_await Claim::request(client(), head_->target(), Method::kDraft, request);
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
  if (!version) {
    const Description description = co_await stat();
    version = description.version;
  }
  co_await check_history(before, *version);
  co_return *version;
}

// Returns false if a writer has overtaken the read.
Task<bool> Versioned::fetch(const Version& version, MutableBytes into) {
  if (version.length > into.size()) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the value of '{}' has {} bytes, and the buffer {}", name(),
                  version.length, into.size());
  }
  const MutableBytes value = into.first(version.length);
  try {
    if (!value.empty()) {
      const RemoteMemory::Ptr slot = co_await open_slot(version.slot, ZAP_ACCESS_READ);
      co_await transfer(*slot, ZAP_OP_READ, 0, value);
    }
  } catch (const Failure& failure) {
    rethrow_unless_lapsed(failure);
    forget_slot(version.slot);
    co_return false;
  }
  const std::uint64_t checksum = co_await checksum_of(value, client());
  co_return checksum == version.checksum;
}

// The first tries need no call to the daemon. A reader that keeps being overtaken takes a hold.
Task<> Versioned::load(MutableBytes into, Version& found) {
  constexpr unsigned kTriesWithoutHold = 2;
  for (unsigned tries = 0; tries < kTriesWithoutHold + kMostClaims; ++tries) {
    Claim::Ptr held;
    if (tries < kTriesWithoutHold) {
      found = co_await peek();
    } else {
      held = co_await hold();
      found = held->description().version;
    }
    const bool whole = co_await fetch(found, into);
    if (whole) {
      co_return;
    }
  }
  throw Failure(
      ZAP_ERR_REMOTE_OPERATION,
      "generation {} of '{}' does not match its checksum; was it written after its commit?",
      found.generation, name());
}

Task<Version> Versioned::store(Bytes value, std::uint64_t expected) {
  for (unsigned tries = 0; tries < kMostClaims; ++tries) {
    const Claim::Ptr claim = co_await draft(expected);
    if (value.size() > claim->description().size) {
      throw too_long(name(), value.size(), claim->description().size);
    }
    try {
      const RemoteMemory::Ptr slot = co_await open_slot(claim->target().slot, kAllAccess);
      co_await transfer(*slot, ZAP_OP_WRITE, 0, value);
      co_return co_await commit(*claim, value.size());
    } catch (const Failure& failure) {
      rethrow_unless_lapsed(failure);
      forget_slot(claim->target().slot);
    }
  }
  throw lapsed(name());
}

Task<std::optional<Version>> Versioned::watch(std::uint64_t seen, Time deadline) {
  constexpr milliseconds kLongestCall{10'000};
  do {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    const milliseconds wait = std::clamp(left, milliseconds(0), kLongestCall);
    const std::string request = wait_request(seen, wait);
    const auto before = history_.known();
    const auto version = decode<Version>(
        co_await client().call(Method::kWatch, request, Connection::Pace::kQuick, wait));
    co_await check_history(before, version);
    if (version.generation != seen) {
      co_return version;
    }
  } while (Clock::now() < deadline);
  co_return std::nullopt;
}

Task<Version> Versioned::pull() {
  const std::string request = wait_request(0, client().timeout());
  const auto before = history_.known();
  const auto version = decode<Version>(co_await client().call(Method::kPull, request));
  co_await check_history(before, version);
  co_return version;
}

}  // namespace libzap::region
