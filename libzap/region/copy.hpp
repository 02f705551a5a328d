#pragma once

#include "libzap/region/remote_memory.hpp"

struct zap_copy {};

namespace libzap::region {

// The application's buffers for a value, or for ranges of it, and what is known of their content.
// They are cut into *parts*, each within one block. A refresh calls begin(), and then plan(),
// fetch() and confirm(), with which it may start over at any step. One thread at a time may use it.
class Copy : public zap_copy, Immovable {
 public:
  // `flags` are bits of enum zap_copy_flag.
  Copy(MutableBytes buffer, unsigned flags)
      : buffer_(buffer),
        checked_((flags & ZAP_COPY_CHECKED) != 0),
        unexamined_((flags & ZAP_COPY_FILLED) != 0) {}
  Copy(std::span<const zap_range> ranges, unsigned flags);

  // Throws Failure for a copy of ranges.
  void move_to(MutableBytes buffer);

  void begin();
  [[nodiscard]] bool is_whole() const { return buffer_.has_value(); }
  [[nodiscard]] bool has(const Version& version) const;

  // Whether a version's list of hashes could save any fetching, now or later.
  [[nodiscard]] bool needs_list() const { return !is_whole() || unexamined_ || !parts_.empty(); }

  // Throws Failure unless the copy suits a value of that length. `name` is the region's.
  void check_fit(std::uint64_t length, const std::string& name) const;

  // Finds the parts that differ from a version, and returns their size. The version's `list` may be
  // empty if it has one block, or if needs_list() is false.
  Task<std::uint64_t> plan(const Version& version, HashList list, const Client& client);
  Task<> fetch(RemoteMemory& slot);

  // Returns whether the copy now has that version. A whole copy goes by the checksum. For ranges,
  // the caller must know that the slot held the version throughout.
  bool confirm(const Version& version);

  // Ends a refresh, and lists the parts that were fetched since the last one ended.
  void list_changes();
  [[nodiscard]] const std::vector<zap_range>& changes() const { return changes_; }

  // Any thread may use these.
  [[nodiscard]] std::uint64_t moved_bytes() const { return moved_bytes_; }
  std::atomic<bool> in_use = false;

  std::shared_ptr<Copy> handle;  // the application's share

 private:
  struct Part {
    zap_range range;
    bool changed = false;
    Hash content{};  // of its own bytes, when they were last hashed
  };

  void cut_buffer(std::uint64_t length);
  Task<> examine(std::uint64_t length, const Client& client);

  std::optional<MutableBytes> buffer_;  // of a whole copy
  const bool checked_;
  bool unexamined_;
  bool has_begun_ = false;
  std::vector<Part> parts_;
  HashList hashes_;                 // for each part, that of the block from which it has its bytes
  std::optional<Version> version_;  // if all parts are from that one

  HashList wanted_;                   // the list that plan() was given
  std::vector<std::size_t> missing_;  // indices of parts

  std::vector<zap_range> changes_;
  std::atomic<std::uint64_t> moved_bytes_ = 0;
};

// The failure of a version that was read under a hold, and that Copy::confirm() has refused.
Failure wrong_checksum(const std::string& name, const Version& version);

}  // namespace libzap::region
