// Opening a region, and what else takes a call to the daemon.
#include "libzap/region/region.hpp"

namespace libzap::region {

Region::Region(Client& client, const Record& record, unsigned access)
    : client_(client.shared_from_this()),
      target_{record.name, record.id},
      size_(record.size),
      flags_(record.flags),
      access_(access) {
  history_.note(record);
}

Region& Region::open(Client& client, const std::string& name, unsigned access) {
  if (access == 0 || (access & ~kAllAccess) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the access must be ZAP_ACCESS_READ or ZAP_ACCESS_WRITE");
  }
  access |= ZAP_ACCESS_READ;
  client.check_may_block();
  std::shared_ptr<Region> region;
  client.persevere([&](const auto& session) {
    auto [record, map] = session->open({name}, access);
    region = std::make_shared<Region>(client, record, access);
    region->binding_ = {session, std::move(map)};
  });
  return *(region->handle_ = region);
}

void Region::close() {
  const auto last = std::move(handle_);
  const Lock lock(mutex_);
  views_.clear();
}

void Region::rebind(Time asked) {
  const auto reopen = [&](const auto& session) {
    auto [record, map] = session->open(target_, access_);
    Binding binding{session, std::move(map)};
    const Lock lock(mutex_);
    std::swap(binding_, binding);
    history_.note(record);
  };
  client_->persevere(reopen, asked);
}

void Region::sync() {
  Lock lock(mutex_);
  const std::uint64_t writes = history_.writes();
  lock.unlock();
  const auto record = decode<Record>(client_->call(Method::kSync, encode(target_)));
  lock.lock();
  history_.note(record);
  history_.check(target_.name);
  bool lost = false;
  for (View& view : views_) {
    if (view.placement != record.placement) {
      lost = !std::exchange(view.reported, true) || &view == &views_.back() || lost;
    }
  }
  if (lost && access_ == kAllAccess) {
    throw Failure(ZAP_ERR_FLUSH,
                  "'{}' has moved since it was mapped, and stores may have been lost; map it again",
                  target_.name);
  }
  history_.note_sync(writes);
}

void* Region::map() {
  client_->check_may_block();
  void* start = nullptr;
  client_->persevere([&](const auto& session) {
    const auto [record, map] = session->open(target_, access_);
    Mapping mapping = session->endpoint().attach(*map);
    if (mapping.data() == nullptr) {
      session->is_up()
          ? throw Failure(ZAP_ERR_NOT_SUPPORTED, "'{}' cannot be mapped over {}; that needs shm",
                          target_.name, client_->address())
          : throw session->end();
    }
    const Lock lock(mutex_);
    if (views_.empty() || views_.back().placement != record.placement) {
      views_.push_back({record.placement, std::move(mapping)});
    }
    start = views_.back().mapping.data();
  });
  return start;
}

}  // namespace libzap::region
