// What zapd passes to its successor at a restart in place. Each flag is 0 or 1. As in the region
// protocol, members are only ever added at the end.
#pragma once

#include "checkpoint/checkpoint.hpp"

namespace libzap::daemon {

struct SegmentRecord {
  std::uint64_t id = 0;
  std::uint64_t descriptor = 0;
  std::uint64_t size = 0;
  std::uint64_t huge_bytes = 0;

  static auto fields(auto& self) {
    return std::tie(self.id, self.descriptor, self.size, self.huge_bytes);
  }
};

struct SlotRecord {
  SegmentRecord segment;
  std::uint64_t capacity = 0;
  std::uint64_t length = 0;
  std::string hashes;
  std::uint64_t used = 0;
  std::uint64_t is_draft = 0;
  std::uint64_t is_reusable = 0;

  static auto fields(auto& self) {
    return std::tie(self.segment, self.capacity, self.length, self.hashes, self.used, self.is_draft,
                    self.is_reusable);
  }
};

struct ClaimRecord {
  std::uint64_t token = 0;
  std::uint64_t slot = 0;
  std::uint64_t yields = 0;
  std::uint64_t is_draft = 0;
  std::uint64_t lease_ms = 0;

  static auto fields(auto& self) {
    return std::tie(self.token, self.slot, self.yields, self.is_draft, self.lease_ms);
  }
};

struct GenerationsRecord {
  std::uint64_t current = 0;
  std::uint64_t highest = 0;
  std::uint64_t commits = 0;
  std::uint64_t branch = 0;
  std::vector<region::Position> lineage;
  std::uint64_t renumberings = 0;
  std::uint64_t is_reserved = 0;
  std::uint64_t ceiling = 0;
  std::uint64_t series = 0;

  static auto fields(auto& self) {
    return std::tie(self.current, self.highest, self.commits, self.branch, self.lineage,
                    self.renumberings, self.is_reserved, self.ceiling, self.series);
  }
};

struct BackingRecord {
  std::uint64_t placement = 0;
  SegmentRecord segment;  // a raw region's memory, or a head. Its id is 0 if the region is packed.
  std::string packed;

  // Of a raw region.
  std::uint64_t has_pointer = 0;
  std::uint64_t checkpoints_begun = 0;

  // Of a versioned region.
  region::Version version;
  std::uint64_t clock_offset_ms = 0;
  GenerationsRecord generations;
  std::vector<SlotRecord> slots;
  std::vector<ClaimRecord> claims;
  std::uint64_t source_kind = 0;
  std::string source;
  std::string stale_cause;

  static auto fields(auto& self) {
    return std::tie(self.placement, self.segment, self.packed, self.has_pointer,
                    self.checkpoints_begun, self.version, self.clock_offset_ms, self.generations,
                    self.slots, self.claims, self.source_kind, self.source, self.stale_cause);
  }
};

// An identity that has been able to map a region's memory.
struct AccessRecord {
  std::uint64_t kind = 0;
  std::string name;
  std::uint64_t local = 0;
  std::string key;
  std::uint64_t access = 0;

  static auto fields(auto& self) {
    return std::tie(self.kind, self.name, self.local, self.key, self.access);
  }
};

// What a region's checkpoint file holds. Its format is 0 if that is not known.
struct SavedRecord {
  std::uint64_t format = 0;
  Checkpoint header;
  std::string hashes;  // and after them the seal
  std::uint64_t end = 0;
  std::uint64_t is_synced = 0;
  std::vector<std::uint64_t> file;

  static auto fields(auto& self) {
    return std::tie(self.format, self.header, self.hashes, self.end, self.is_synced, self.file);
  }
};

struct RegionRecord {
  Checkpoint header;
  std::vector<std::string> feed_owner;  // its two members, if it has one
  std::vector<AccessRecord> direct_accesses;
  std::uint64_t unused_ms = 0;
  BackingRecord backing;
  SavedRecord saved;

  static auto fields(auto& self) {
    return std::tie(self.header, self.feed_owner, self.direct_accesses, self.unused_ms,
                    self.backing, self.saved);
  }
};

// A hold or a draft, and the session that has it.
struct SessionRecord {
  std::string owner;
  std::string client;
  region::Target claim;
  std::uint64_t access = 0;
  std::string identity;
  std::string address;

  static auto fields(auto& self) {
    return std::tie(self.owner, self.client, self.claim, self.access, self.identity, self.address);
  }
};

struct ListenerRecord {
  std::string configured;
  std::string bound;
  std::uint64_t descriptor = 0;  // of its socket, or 0 if it has none

  static auto fields(auto& self) { return std::tie(self.configured, self.bound, self.descriptor); }
};

struct FolderRecord {
  std::string path;        // empty if there is no state folder
  std::uint64_t lock = 0;  // a descriptor
  std::uint64_t lock_device = 0;
  std::uint64_t lock_inode = 0;

  static auto fields(auto& self) {
    return std::tie(self.path, self.lock, self.lock_device, self.lock_inode);
  }
};

// This comes first, and a RegionRecord for each region follows.
struct DaemonRecord {
  static constexpr std::uint64_t kFormat = 1;

  std::uint64_t format = kFormat;
  std::uint64_t epoch = 0;
  std::uint64_t restarts = 0;
  FolderRecord folder{};
  std::vector<ListenerRecord> listeners{};
  ListenerRecord metrics{};
  std::vector<SessionRecord> sessions{};
  std::vector<std::uint64_t> released{};  // the tokens of recent releases
  std::string member{};                   // as in Challenge

  static auto fields(auto& self) {
    return std::tie(self.format, self.epoch, self.restarts, self.folder, self.listeners,
                    self.metrics, self.sessions, self.released, self.member);
  }
};

inline std::string to_text(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

inline region::HashList to_hashes(const std::string& text) {
  region::HashList hashes(text.size() / sizeof(region::Hash));
  const MutableBytes room = region::room_in(hashes);
  copy_to(room.data(), region::bytes_of(text).first(room.size()));
  return hashes;
}

}  // namespace libzap::daemon
