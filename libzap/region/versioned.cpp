#include "libzap/region/versioned.hpp"

#include <algorithm>
#include <array>

namespace libzap::region {
namespace {

using std::chrono::milliseconds;

// Of a claim, which only a lost connection, a move or a stall can take away.
constexpr unsigned kMostClaims = 4;

// Whether it got to the end.
bool unless_lapsed(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Failure& failure) {
    return failure.status() == ZAP_ERR_LAPSED ? false : throw;
  }
}

}  // namespace

std::shared_ptr<Region> Versioned::slot(std::uint64_t id, unsigned access) {
  constexpr std::size_t kMostKept = 16;
  std::unique_lock lock(mutex_);
  for (const auto& kept : slots_) {
    if (kept->target().slot == id && kept->is_writable() == (access == kAllAccess)) {
      return kept;
    }
  }
  lock.unlock();
  const Target& whole = head_->target();
  auto opened = Region::open(head_->client(), {whole.name, whole.id, id}, access).first;
  lock.lock();
  if (slots_.size() == kMostKept) {
    slots_.erase(slots_.begin());
  }
  return slots_.emplace_back(std::move(opened));
}

void Versioned::forget(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  std::erase_if(slots_, [id](const auto& kept) { return kept->target().slot == id; });
}

WaitRequest Versioned::at(std::uint64_t generation) {
  const Version known = history_->known().seen;
  return {head_->target(), generation, 0, known.generation == generation ? known.time_ms : 0};
}

Record Versioned::stat() const {
  return decode<Record>(head_->client().call(Method::kStat, encode(head_->target())));
}

Version Versioned::checked(const VersionHistory::Known& before, const Version& version) {
  if (VersionHistory::needs_record(before, version)) {
    const Record record = stat();
    history_->check_read(before, version, &record);
  } else {
    history_->check_read(before, version, nullptr);
  }
  return version;
}

Claim Versioned::hold() {
  const auto before = history_->known();
  Claim held = Claim::hold(head_);
  history_->check_read(before, held.record().version, &held.record());
  return held;
}

void Versioned::sync() {
  const auto before = history_->known();
  history_->check_write(before, head_->sync());
}

Version Versioned::version() {
  constexpr unsigned kMostTries = 4;
  const auto before = history_->known();
  std::array<unsigned char, Version::kPackedSize> copy{};
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    head_->move(ZAP_OP_READ, 0, copy);
    if (const auto version = Version::unpack(copy.data())) {
      return checked(before, *version);
    }
  }
  return checked(before, stat().version);
}

// False if it has been overtaken.
bool Versioned::fetch(const Version& version, MutableBytes into) {
  if (version.length > into.size()) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the value of '{}' has {} bytes, and the buffer {}",
                  head_->target().name, version.length, into.size());
  }
  into = into.first(version.length);
  if (!into.empty() &&
      !unless_lapsed([&] { slot(version.slot, ZAP_ACCESS_READ)->move(ZAP_OP_READ, 0, into); })) {
    forget(version.slot);
    return false;
  }
  return checksum_of_value(into) == version.checksum;
}

void Versioned::load(MutableBytes into, Version& found) {
  constexpr unsigned kTriesUnaided = 2;
  for (unsigned tries = 0; tries < kTriesUnaided; ++tries) {
    found = version();
    if (fetch(found, into)) {
      return;
    }
  }
  for (unsigned tries = 0; tries < kMostClaims; ++tries) {
    const Claim held = hold();
    found = held.record().version;
    if (fetch(found, into)) {
      return;
    }
  }
  throw Failure(
      ZAP_ERR_REMOTE_OPERATION,
      "generation {} of '{}' does not match its checksum; was it written after its commit?",
      found.generation, head_->target().name);
}

Version Versioned::store(Bytes value, std::uint64_t expected) {
  for (unsigned tries = 0; tries < kMostClaims; ++tries) {
    Claim draft = Claim::draft(head_, at(expected), history_);
    if (value.size() > draft.record().size) {
      throw too_long(head_->target().name, value.size(), draft.record().size);
    }
    Version version;
    if (unless_lapsed([&] {
          slot(draft.target().slot, kAllAccess)->move(ZAP_OP_WRITE, 0, value);
          version = draft.commit(value.size());
        })) {
      return version;
    }
    forget(draft.target().slot);
  }
  throw lapsed(head_->target().name);
}

std::optional<Version> Versioned::watch(std::uint64_t seen, Time deadline) {
  constexpr milliseconds kLongestCall{10'000};
  do {
    const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
    const milliseconds wait = std::clamp(left, milliseconds(0), kLongestCall);
    WaitRequest request = at(seen);
    request.time_ms = static_cast<std::uint64_t>(wait.count());
    const auto before = history_->known();
    const auto version = decode<Version>(
        head_->client().call(Method::kWatch, encode(request), Session::Pace::kQuick, wait));
    if (checked(before, version).generation != seen) {
      return version;
    }
  } while (Clock::now() < deadline);
  return std::nullopt;
}

Version Versioned::pull() {
  const auto wait = static_cast<std::uint64_t>(head_->client().timeout().count());
  const std::string request = encode(WaitRequest{head_->target(), 0, wait});
  const auto before = history_->known();
  return checked(before, decode<Version>(head_->client().call(Method::kPull, request)));
}

}  // namespace libzap::region
