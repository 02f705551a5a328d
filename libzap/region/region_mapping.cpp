// The pointer that zap_region_map() gives, and how it follows its region.
#include "libzap/region/region.hpp"

namespace libzap::region {

// The mapping is empty if the connection cannot give one.
std::pair<Record, Mapping> Region::attach(Session& session) {
  constexpr unsigned kMostTries = 4;  // the region can move again between the two steps
  for (unsigned tries = 1;; ++tries) {
    auto [record, map] = session.open(target_, access_);
    Mapping mapping = session.endpoint().attach(*map);
    if (mapping.data() == nullptr && !session.is_up()) {
      throw session.end();
    }
    if (mapping.data() != nullptr || !session.is_direct() || tries == kMostTries) {
      return {std::move(record), std::move(mapping)};
    }
  }
}

// Needs both locks.
void Region::adopt(const Record& record, Mapping mapping) {
  history_.note(record);
  if (record.placement == placement_ || target_.slot != 0) {
    return;
  }
  if (mapping.data() == nullptr) {
    throw Failure(ZAP_ERR_FLUSH,
                  "'{}' has moved, and its pointer cannot follow over {}, which is not shm; stores "
                  "may have been lost, so open it again",
                  target_.name, client_->address());
  }
  pointer_.replace_pages(std::move(mapping));
  placement_ = record.placement;
  if (is_writable()) {
    history_.note_lost_stores();
  }
}

void Region::follow(Session& session) {
  const std::lock_guard one_at_a_time(follow_mutex_);
  if (const Lock lock(mutex_); pointer_.data() == nullptr) {
    return;
  }
  auto [record, mapping] = attach(session);
  const Lock lock(mutex_);
  if (pointer_.data() != nullptr) {  // the handle may have been closed meanwhile
    adopt(record, std::move(mapping));
  }
}

bool Region::has_left_pointer(const Record& record) {
  const Lock lock(mutex_);
  return pointer_.data() != nullptr && record.placement != placement_ && target_.slot == 0;
}

void* Region::map() {
  client_->check_may_block();
  check({});
  client_->persevere([&](const auto& session) {
    const std::lock_guard one_at_a_time(follow_mutex_);
    if (target_.slot == 0 && session->is_direct() && !followed_) {
      client_->follower().add(shared_from_this());
      followed_ = true;
    }
    auto [record, mapping] = attach(*session);
    const Lock lock(mutex_);
    if (pointer_.data() != nullptr) {
      adopt(record, std::move(mapping));
    } else if (mapping.data() != nullptr) {
      history_.note(record);
      history_.note_pointer();
      pointer_ = std::move(mapping);
      placement_ = record.placement;
    } else {
      throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' cannot be mapped over {}; that needs shm",
                    target_.name, client_->address());
    }
  });
  const Lock lock(mutex_);
  history_.check(target_.name, History::Use::kRead);
  return pointer_.data();
}

}  // namespace libzap::region
