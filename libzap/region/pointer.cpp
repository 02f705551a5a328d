#include "libzap/region/pointer.hpp"

namespace libzap::region {

Task<Pointer::Attached> Pointer::attach(Connection& connection) {
  constexpr unsigned kMostTries = 4;  // the region can move again between the two steps
  const OpenRequest request{.target = target_, .access = access_, .pointer = 1};
  for (unsigned tries = 1;; ++tries) {
    Opened opened = co_await connection.open(request);
    Attached attached{std::move(opened.description),
                      connection.endpoint().connection().map_directly(*opened.map),
                      connection.address()};
    const bool mapped = attached.mapping.data() != nullptr;
    if (!mapped && !connection.is_up()) {
      co_await connection.close();
      throw connection.cause();
    }
    if (mapped || !connection.is_direct() || tries == kMostTries) {
      co_return attached;
    }
  }
}

// The caller holds both locks.
void Pointer::replace_pages(Attached& attached) {
  history_.note(attached.description);
  if (attached.description.placement == placement_ || target_.slot != 0) {
    return;
  }
  if (attached.mapping.data() == nullptr) {
    throw Failure(ZAP_ERR_FLUSH,
                  "'{}' has moved, and its pointer cannot follow over {}, which is not shm; stores "
                  "may have been lost, so open it again",
                  target_.name, attached.address);
  }
  mapping_.replace_pages(std::move(attached.mapping));
  placement_ = attached.description.placement;
  if (access_ == kAllAccess) {
    history_.note_lost_stores();
  }
}

// The caller holds attaching_.
void Pointer::install(Attached& attached) {
  const std::lock_guard lock(mutex_);
  if (mapping_.data() != nullptr) {
    replace_pages(attached);
  } else if (attached.mapping.data() != nullptr) {
    history_.note(attached.description);
    history_.note_pointer();
    mapping_ = std::move(attached.mapping);
    placement_ = attached.description.placement;
  } else {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' cannot be mapped over {}; that needs shm",
                  target_.name, attached.address);
  }
}

Task<void*> Pointer::map(std::shared_ptr<Pointer> self) {
  const Route::UseMember map_it = [&](Client& member, const ConnectionPtr& connection) -> Task<> {
    const AsyncMutex::Guard one_at_a_time = co_await attaching_.acquire();
    if (target_.slot == 0 && connection->is_direct() && follower_ != &member) {
      member.follower().add(self);
      follower_ = &member;
    }
    Attached attached = co_await attach(*connection);
    install(attached);
  };
  co_await route_.with_member(map_it);
  const std::unique_lock lock(mutex_);
  history_.check(target_.name, History::Use::kRead);
  co_return mapping_.data();
}

void Pointer::unmap() {
  const std::lock_guard lock(mutex_);
  mapping_ = {};
}

bool Pointer::is_mapped() {
  const std::lock_guard lock(mutex_);
  return mapping_.data() != nullptr;
}

Task<> Pointer::follow(Connection& connection) {
  const AsyncMutex::Guard one_at_a_time = co_await attaching_.acquire();
  if (is_mapped()) {
    Attached attached = co_await attach(connection);
    const std::lock_guard lock(mutex_);
    if (mapping_.data() != nullptr) {  // the handle may have been closed meanwhile
      replace_pages(attached);
    }
  }
}

bool Pointer::is_behind(const Description& description) {
  const std::lock_guard lock(mutex_);
  return mapping_.data() != nullptr && description.placement != placement_ && target_.slot == 0;
}

}  // namespace libzap::region
