#pragma once

#include "daemon/store/backing/segment.hpp"

namespace libzap::daemon {

// A segment that holds one version or draft, and ends with a version's list of hashes. It knows the
// hash of each of its blocks, so it can become another version by copying only those that differ.
//
// Its functions block. A worker may call them for the holder of a draft, or before the slot is in
// a pool. While it holds a version, any thread may read it.
class Slot final : public Segment {
 public:
  // Throws Error. Readers may race with the writers of the memory.
  Slot(std::size_t capacity, For purpose, TrafficPtr traffic,
       std::uint64_t id = region::random_id());
  Slot(const SlotRecord& record, TrafficPtr traffic);
  [[nodiscard]] SlotRecord hand_over_slot(HandoverWriter& handover) const;

  [[nodiscard]] MutableBytes room() const { return bytes().first(capacity_); }  // for a value
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

  // These describe the last version that the slot has held.
  [[nodiscard]] Bytes value() const { return bytes().first(length_); }
  [[nodiscard]] const region::HashList& hashes() const { return hashes_; }

  // A slot that a peer may still have mapped must keep its bytes. These are for the main thread.
  void never_reuse() { is_reusable_ = false; }
  [[nodiscard]] bool is_reusable() const { return is_reusable_; }

  // Takes what has been put in a new slot as its version. Returns the checksum.
  std::uint64_t adopt(std::uint64_t length, region::HashList hashes);

  // Makes the slot a copy of `current` that is followed by zeros. A lazy draft gets only the list.
  void begin_draft(const Slot& current, bool lazy);
  [[nodiscard]] std::uint64_t most_work_to_begin(const Slot& current, bool lazy) const;  // in bytes

  // Makes a version of the blocks that were written, and of the other blocks of `current`. Returns
  // the checksum.
  std::uint64_t end_draft(const Slot& current, std::uint64_t length,
                          const region::BlockSet& written);

 private:
  void take_block(const Slot& current, std::uint64_t length, std::uint64_t block);
  void share_list(const Slot& of) const;

  const std::size_t capacity_;
  std::uint64_t length_ = 0;
  region::HashList hashes_;
  std::uint64_t used_ = 0;  // there are only zeros from here on
  bool is_draft_ = false;
  bool is_reusable_ = true;
};

using SlotPtr = std::shared_ptr<Slot>;

}  // namespace libzap::daemon
