#include "daemon/store/backing/packer.hpp"

#include "daemon/store/backing/backing.hpp"

namespace libzap::daemon {

// Small regions get half of the quota. Within that they may use what is kept back, so that large
// regions cannot shut them out.
KernelQuota::For Packer::make_room() {
  constexpr long kSegmentsEach = 3;
  constexpr long kMostOnAnyHost = 8192;
  constexpr unsigned kMostTries = 16;
  const auto most = static_cast<std::size_t>(
      std::clamp(KernelQuota::most() / 2 / kSegmentsEach, 2L, kMostOnAnyHost));
  for (unsigned tries = 0; unpacked_.size() >= most && tries < kMostTries; ++tries) {
    Backing& oldest = *unpacked_.front();
    if (oldest.try_to_pack()) {
      forget(oldest);
    } else {
      note_use(oldest);
    }
  }
  return unpacked_.size() < most ? KernelQuota::For::kMove : KernelQuota::For::kGrowth;
}

void Packer::note_use(Backing& backing) {
  if (const auto found = places_.find(&backing); found != places_.end()) {
    unpacked_.splice(unpacked_.end(), unpacked_, found->second);
    return;
  }
  std::list<Backing*> added{&backing};
  places_.emplace(&backing, added.begin());
  unpacked_.splice(unpacked_.end(), added);
}

void Packer::forget(const Backing& backing) {
  if (const auto place = places_.extract(&backing)) {
    unpacked_.erase(place.mapped());
  }
}

}  // namespace libzap::daemon
