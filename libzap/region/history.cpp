#include "libzap/region/history.hpp"

#include <zap/region.h>

#include <algorithm>

namespace libzap::region {

std::uint64_t History::operations() {
  if (uncounted_read_.exchange(false)) {
    note(Use::kRead);
  }
  if (uncounted_write_.exchange(false)) {
    note(Use::kWrite);
  }
  return operations_;
}

void History::note_loss(Loss loss) {
  loss_ = write_loss_unreported_ ? std::max(loss_, loss) : loss;
  loss_unreported_ = true;
  write_loss_unreported_ = write_loss_unreported_ || loss != Loss::kReads;
}

void History::note_lost_stores() { note_loss(Loss::kStores); }

void History::note(const Description& description) {
  if (description.epoch == epoch_ || (description.flags & ZAP_REGION_VERSIONED) != 0) {
    return;
  }
  const bool has_uncovered = operations() > covered_;
  const Position whole_epoch{std::exchange(epoch_, description.epoch), kAny};
  const bool lost_writes =
      last_write_ != 0 && !description.includes(last_write_ > covered_ ? whole_epoch : position_);
  if (has_uncovered || has_pointer_) {
    position_ = whole_epoch;
    covered_ = operations_;
  }
  if (!description.includes(position_)) {
    ++losses_;
    note_loss(lost_writes ? Loss::kWrites : Loss::kReads);
    position_ = {};
    last_write_ = 0;
  }
}

void History::note_sync(const Description& description, std::uint64_t operations) {
  if (operations >= covered_ && !description.lineage.empty()) {
    covered_ = operations;
    position_ = description.lineage.front();
  }
}

Failure History::failure(const std::string& name) const {
  if (loss_ == Loss::kStores) {
    return {ZAP_ERR_FLUSH,
            "'{}' has moved, or its daemon was restarted, and stores through its pointer may have "
            "been lost; the pointer is good again, so store them again",
            name};
  }
  if (loss_ == Loss::kWrites) {
    return {ZAP_ERR_FLUSH,
            "the daemon has gone back to a checkpoint, and may have lost what was written to '{}' "
            "since then; write that again",
            name};
  }
  return {ZAP_ERR_FLUSH,
          "the daemon has gone back to a checkpoint, and may have lost what was read from '{}' "
          "before; read that again",
          name};
}

void History::throw_loss(const std::string& name, Use use) {
  loss_unreported_ = false;
  write_loss_unreported_ = write_loss_unreported_ && use == Use::kRead;
  throw failure(name);
}

void History::check_since(const std::string& name, std::uint64_t losses) const {
  if (losses != losses_) {
    throw failure(name);
  }
}

}  // namespace libzap::region
