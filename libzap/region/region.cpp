// Opening a region, and what else takes a call to the daemon.
#include "libzap/region/region.hpp"

namespace libzap::region {

Region::Region(Client& client, Target target, std::uint64_t size, unsigned access)
    : client_(client.shared_from_this()),
      target_(std::move(target)),
      size_(size),
      access_(access) {}

std::pair<std::shared_ptr<Region>, Record> Region::open(Client& client, const Target& target,
                                                        unsigned access, std::uint64_t longest) {
  client.check_may_block();
  std::pair<std::shared_ptr<Region>, Record> opened;
  client.persevere([&](const auto& session) {
    auto [record, map] = session->open(target, access);
    auto region =
        std::make_shared<Region>(client, Target{target.name, record.id, target.slot, target.token},
                                 std::min(longest, map->length()), access);
    region->binding_ = {session, std::move(map)};
    region->history_.note(record);
    opened = {std::move(region), std::move(record)};
  });
  return opened;
}

void Region::close() {
  const Lock lock(mutex_);
  views_.clear();
}

void Region::seal() {
  sealed_ = true;
  close();
}

bool Region::is_idle() {
  const Lock lock(mutex_);
  return in_flight_ == 0 && failed_.empty() && waiting_.empty();
}

void Region::note_write() {
  const Lock lock(mutex_);
  history_.note_write();
}

void Region::check_history(const Record& record) {
  const Lock lock(mutex_);
  history_.note(record);
  history_.check(target_.name);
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
  check({});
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
