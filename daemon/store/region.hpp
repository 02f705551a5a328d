#pragma once

#include "daemon/access/policy.hpp"
#include "daemon/store/versions.hpp"

namespace libzap::daemon {

class Feed;

// The title and the `as` of an entry under `collect`. Both are empty for a producer.
using Maker = std::pair<std::string, std::string>;

// What a peer has been given.
struct Grant {
  Identity who;
  unsigned access = 0;

  bool operator==(const Grant&) const = default;
};

// The main thread's, but for what the job under way needs: a worker reads `placement`, and alone
// has it while the region is not ready.
struct Region {
  // Jobs run one at a time. Each begins on the main thread, and calls back when it has ended.
  using Job = std::function<void(const std::function<void()>& ended)>;

  [[nodiscard]] const std::string& name() const { return head.spec.name; }
  [[nodiscard]] std::uint64_t size() const { return head.spec.size; }
  [[nodiscard]] bool persists() const { return (head.spec.flags & ZAP_REGION_PERSIST) != 0; }
  [[nodiscard]] const region::Rights& rights() const {
    return declared ? *declared : head.spec.rights;
  }

  Checkpoint head;                         // as it was last saved, if it has been
  std::optional<region::Rights> declared;  // by the configuration
  std::unique_ptr<Segment> placement;      // of a raw region
  std::shared_ptr<Versions> versions;      // of a versioned one
  std::uint64_t placement_id = 0;          // which can be read at any time

  Feed* feed = nullptr;  // while it is being collected
  std::string source;
  // A producer is named by its identity, and another daemon's region by its name in quotes.
  [[nodiscard]] bool is_mirror() const { return source.starts_with('\''); }
  std::string stale_cause;
  std::vector<region::Hop> route;  // from its source on, while it mirrors another daemon's
  // If it was made for a feed, whose size it then follows: whose it is.
  std::optional<Maker> maker;

  bool listed = false;  // not while it is being made or removed
  bool moving = false;
  std::vector<std::function<void()>> after_move;
  std::vector<Grant> mappings;  // those that peers have had directly, and may have kept

  std::deque<Job> jobs;
  std::vector<Done> after_next_checkpoint;
  std::optional<Checksum> saved_sum;
  bool saved_at_stop = false;
};

}  // namespace libzap::daemon
