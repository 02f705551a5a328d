#pragma once

#include "daemon/config/feed_rights.hpp"
#include "daemon/config/identity.hpp"
#include "daemon/store/backing/backing.hpp"
#include "support/async/async_mutex.hpp"

namespace libzap::daemon {

// A name, rights and a backing. The catalog owns it, and only the main thread uses it.
class Region : Immovable {
 public:
  // The access with which an identity has been able to map the memory itself. Such a mapping
  // outlives its connection.
  struct DirectAccess {
    Identity who;
    unsigned access = 0;

    bool operator==(const DirectAccess&) const = default;
  };

  Region(Checkpoint header, std::shared_ptr<Backing> backing)
      : header_(std::move(header)), backing_(std::move(backing)) {}

  [[nodiscard]] const std::string& name() const { return header_.spec.name; }
  [[nodiscard]] std::uint64_t id() const { return header_.id; }
  [[nodiscard]] std::uint64_t size() const { return backing_->size(); }
  [[nodiscard]] std::uint64_t flags() const { return header_.spec.flags; }
  [[nodiscard]] bool persists() const { return (flags() & ZAP_REGION_PERSIST) != 0; }
  [[nodiscard]] region::Description describe(std::uint64_t epoch, unsigned access) const;

  // backing_as() returns null if the region is of another kind.
  [[nodiscard]] Backing& backing() const { return *backing_; }
  template <typename Kind>
  [[nodiscard]] Kind* backing_as() const {
    return dynamic_cast<Kind*>(backing_.get());
  }

  // The rights are the configuration's for a declared region, and otherwise those that the region
  // was created with, or has from its feed.
  [[nodiscard]] const region::Rights& rights() const;
  [[nodiscard]] bool is_declared() const { return declared_.has_value(); }
  void declare(const region::Rights& rights);
  void undeclare() { declared_.reset(); }
  [[nodiscard]] const std::optional<FeedOwner>& feed_owner() const { return feed_owner_; }
  void give_to_feed(const FeedOwner& owner, region::Rights rights);

  void note_direct_access(const DirectAccess& access);
  [[nodiscard]] const std::vector<DirectAccess>& direct_accesses() const { return direct_; }

  // Checkpoints, moves and the removal take turns by this lock.
  AsyncMutex::Acquire lock_maintenance() { return maintenance_.acquire(); }

  // Moves the content out of reach of all direct access. Meanwhile the region must not be opened.
  Task<> move();
  [[nodiscard]] bool is_moving() const { return moves_ > 0; }
  Event::Wait move_ended() { return move_ended_.wait(); }

  // The header of the last checkpoint, with the present size and rights.
  [[nodiscard]] Checkpoint header() const;
  void make_persistent(const StateFolder& folder);
  void note_saved(const Checkpoint& header);

 private:
  Checkpoint header_;
  const std::shared_ptr<Backing> backing_;
  std::optional<region::Rights> declared_;
  std::optional<FeedOwner> feed_owner_;
  std::vector<DirectAccess> direct_;
  AsyncMutex maintenance_;
  unsigned moves_ = 0;  // under way, or waiting for their turn
  Event move_ended_;
};

using RegionPtr = std::shared_ptr<Region>;

}  // namespace libzap::daemon
