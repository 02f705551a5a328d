#pragma once

#include <list>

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

  // A region is *in use* for as long as it has one of these.
  class User : Immovable {
   public:
    User(std::shared_ptr<Region> region, region::Use what);
    ~User();

    [[nodiscard]] Region& region() const { return *region_; }

    region::Use use;  // a feed's has no identity

   private:
    const std::shared_ptr<Region> region_;
    const std::list<const User*>::iterator place_;
  };

  Region(Checkpoint header, std::shared_ptr<Backing> backing)
      : header_(std::move(header)), backing_(std::move(backing)) {}

  [[nodiscard]] RegionRecord hand_over(HandoverWriter& handover) const;
  void take_over(const RegionRecord& record);

  [[nodiscard]] const std::string& name() const { return header_.spec.name; }
  [[nodiscard]] std::uint64_t id() const { return header_.id; }
  [[nodiscard]] std::uint64_t size() const { return backing_->size(); }
  [[nodiscard]] std::uint64_t flags() const { return header_.spec.flags; }
  [[nodiscard]] bool persists() const { return (flags() & ZAP_REGION_PERSIST) != 0; }
  [[nodiscard]] region::Description describe(std::uint64_t epoch, unsigned access) const;
  [[nodiscard]] const std::string& owner() const { return header_.owner; }
  [[nodiscard]] std::uint64_t expire_ms() const { return header_.spec.expire_ms; }

  // The clients that use it, each once. unused_since() is kNever while anything does.
  [[nodiscard]] std::vector<region::Use> clients() const;
  [[nodiscard]] Time unused_since() const { return users_.empty() ? last_used_ : kNever; }
  void note_use(Time until = Clock::now()) { last_used_ = std::max(last_used_, until); }

  // backing_as() returns null if the region is of another kind.
  [[nodiscard]] Backing& backing() const { return *backing_; }
  template <typename Kind>
  [[nodiscard]] Kind* backing_as() const {
    return dynamic_cast<Kind*>(backing_.get());
  }

  // The rights are the configuration's for a declared region, and otherwise those that clients have
  // given it, or that it has from its feed.
  [[nodiscard]] const region::Rights& rights() const;
  [[nodiscard]] bool is_declared() const { return declared_ != nullptr; }
  void set_rights(region::Rights rights) { header_.spec.rights = std::move(rights); }
  void declare(const region::Rights& rights);
  void undeclare() { declared_.reset(); }
  [[nodiscard]] const FeedOwner* feed_owner() const { return feed_owner_.get(); }  // or null
  void give_to_feed(const FeedOwner& owner, region::Rights rights);

  void note_direct_access(const DirectAccess& access);
  [[nodiscard]] const std::vector<DirectAccess>& direct_accesses() const { return direct_; }

  // Checkpoints, moves, changes of size or name, and the removal take turns by this lock.
  AsyncMutex::Acquire lock_maintenance() { return maintenance_.acquire(); }

  // Moves the content out of reach of all direct access. Meanwhile the region must not be opened.
  Task<> move();
  [[nodiscard]] bool is_moving() const { return moves_ > 0; }
  Event::Wait move_ended() { return move_ended_.wait(); }

  // The region is moving for as long as the result exists.
  using Moving = std::unique_ptr<Region, void (*)(Region*)>;
  Moving begin_move();

  // The caller of these two has the maintenance lock. A raw region moves as it is resized.
  Task<> resize(std::uint64_t size);
  void rename(const std::string& name);

  // The header of the last checkpoint, with the present size and rights.
  [[nodiscard]] Checkpoint header() const;
  void make_persistent(const StateFolder& folder);
  void note_saved(const Checkpoint& header);

 private:
  Checkpoint header_;
  const std::shared_ptr<Backing> backing_;
  std::unique_ptr<const region::Rights> declared_;
  std::unique_ptr<const FeedOwner> feed_owner_;
  std::list<const User*> users_;
  Time last_used_ = Clock::now();
  std::vector<DirectAccess> direct_;
  AsyncMutex maintenance_;
  unsigned moves_ = 0;  // under way, or waiting for their turn
  Event move_ended_;
};

using RegionPtr = std::shared_ptr<Region>;

}  // namespace libzap::daemon
