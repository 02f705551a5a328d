#include "libzap/region/direct.hpp"

#include "support/atomic.hpp"

namespace libzap::region {
namespace {

// The daemon can take the memory back between two steps. Each range counts for some more bytes.
constexpr std::size_t kBytesPerStep = 4 * kMiB;
constexpr std::size_t kCostOfARange = 256;

// Scattered ranges miss the cache, so the start of each is fetched while those before it are being
// copied.
constexpr std::size_t kRangesAhead = 8;

// One operation's use of the view.
class Access : Immovable {
 public:
  Access(RemoteMemory& remote, zap_op_kind kind)
      : remote_(remote), use_(remote.view()), changes_(kind != ZAP_OP_READ) {}

  [[nodiscard]] bool begin_step() const {
    return use_ && (!changes_ || use_.view().writable) && remote_.admit_direct(use()) &&
           use_.begin(changes_);
  }

  // Returns whether the step took effect on the region.
  [[nodiscard]] bool end_step() const {
    if (!use_.end(changes_) || (!changes_ && remote_.is_sealed())) {
      return false;
    }
    remote_.note_direct(use());
    return true;
  }

  [[nodiscard]] unsigned char* at(std::uint64_t offset) const { return use_.view().start + offset; }

  void copy(const zap_range& range) const {
    auto* ours = static_cast<unsigned char*>(range.buf);
    unsigned char* theirs = at(range.offset);
    if (changes_) {
      remote_.note_write(range.offset, range.len);
    }
    copy_to(changes_ ? theirs : ours, {changes_ ? ours : theirs, range.len});
  }

  // Copies a range of any length. `budget` is what is left of the current step.
  [[nodiscard]] bool copy_in_steps(zap_range range, std::size_t& budget) const {
    do {
      if (budget <= kCostOfARange) {
        budget = kBytesPerStep;
        if (!end_step() || !begin_step()) {
          return false;
        }
      }
      const std::size_t length = std::min(range.len, budget);
      use_.populate(range.offset, length);
      copy({range.offset, range.buf, length});
      range = {range.offset + length, pointer_to(address_of(range.buf) + length),
               range.len - length};
      budget -= std::min(budget, length + kCostOfARange);
    } while (range.len > 0);
    return true;
  }

 private:
  [[nodiscard]] History::Use use() const {
    return changes_ ? History::Use::kWrite : History::Use::kRead;
  }

  RemoteMemory& remote_;
  const ViewReference::Use use_;
  const bool changes_;
};

}  // namespace

bool copy_directly(RemoteMemory& remote, zap_op_kind kind, const zap_range& range) noexcept {
  const Access access(remote, kind);
  if (!access.begin_step()) {
    return false;
  }
  access.copy(range);
  return access.end_step();
}

[[gnu::flatten]] bool copy_directly(RemoteMemory& remote, zap_op_kind kind,
                                    const Ranges& ranges) noexcept {
  const Access access(remote, kind);
  if (!access.begin_step()) {
    return false;
  }
  std::size_t budget = kBytesPerStep;
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    if (index + kRangesAhead < ranges.size()) {
      __builtin_prefetch(access.at(ranges[index + kRangesAhead].offset));
    }
    const zap_range range = ranges[index];
    if (range.len <= kLongestShortCopy && range.len + kCostOfARange <= budget) {
      access.copy(range);
      budget -= range.len + kCostOfARange;
    } else if (!access.copy_in_steps(range, budget)) {
      return false;
    }
  }
  return access.end_step();
}

DirectAtomic change_directly(RemoteMemory& remote, std::uint64_t offset,
                             zap_atomic& atomic) noexcept {
  const Access access(remote, ZAP_OP_ATOMIC);
  if (!access.begin_step()) {
    return DirectAtomic::kNotTried;
  }
  remote.note_write(offset, sizeof atomic.previous);
  carry_out(atomic, *reinterpret_cast<std::uint64_t*>(access.at(offset)));
  return access.end_step() ? DirectAtomic::kDone : DirectAtomic::kInDoubt;
}

}  // namespace libzap::region
