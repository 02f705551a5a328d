#pragma once

#include <atomic>

#include "protocol/protocol.hpp"

namespace libzap::region {

// Tells a handle of a raw region when content that it has read or written may have been lost: in a
// crash, by a roll-back to an older checkpoint, or by a fall-back to another daemon. The handle's
// lock guards it, except where a comment says otherwise.
class History {
 public:
  enum class Use : bool { kRead, kWrite };

  // An operation has completed.
  void note(Use use) {
    ++operations_;
    last_write_ = use == Use::kWrite ? operations_ : last_write_;
  }
  [[nodiscard]] std::uint64_t operations();

  // As note(), without the lock. Only the first of a run of such operations writes to this object.
  void note_unlocked(Use use) {
    if (std::atomic<bool>& flag = use == Use::kRead ? uncounted_read_ : uncounted_write_; !flag) {
      flag = true;
    }
  }

  // From now on the application can use the content without any operation.
  void note_pointer() { has_pointer_ = true; }
  void note_lost_stores();

  // The daemon has described the region. After a sync, its checkpoint has that many operations.
  void note(const Description& description);
  void note_sync(const Description& description, std::uint64_t operations);

  // Throws Failure at the first use after a loss. If writes were lost and that use was a read, the
  // next write or sync fails too, so that it cannot seem to confirm them.
  void check(const std::string& name, Use use) {
    if (has_loss_to_report(use)) {
      throw_loss(name, use);
    }
  }

  // This needs no lock.
  [[nodiscard]] bool has_loss_to_report(Use use) const {
    return loss_unreported_ || (use == Use::kWrite && write_loss_unreported_);
  }

  // For a transfer in pieces, which must fail even if another thread has been told.
  [[nodiscard]] std::uint64_t losses() const { return losses_; }
  void check_since(const std::string& name, std::uint64_t losses) const;

 private:
  enum class Loss : std::uint8_t { kReads, kWrites, kStores };

  [[noreturn, gnu::noinline]] void throw_loss(const std::string& name, Use use);
  [[nodiscard]] Failure failure(const std::string& name) const;
  void note_loss(Loss loss);

  std::uint64_t epoch_ = 0;
  std::uint64_t operations_ = 0;
  std::uint64_t last_write_ = 0;  // as a count of operations, or 0
  std::atomic<bool> uncounted_read_ = false;
  std::atomic<bool> uncounted_write_ = false;
  bool has_pointer_ = false;

  // The first `covered_` operations are in any content that includes `position_`.
  std::uint64_t covered_ = 0;
  Position position_;

  std::uint64_t losses_ = 0;
  Loss loss_ = Loss::kReads;
  std::atomic<bool> loss_unreported_ = false;
  std::atomic<bool> write_loss_unreported_ = false;
};

}  // namespace libzap::region
