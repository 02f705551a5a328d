// OpenRequest a region, and what else takes a call to the daemon.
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
  pointer_ = {};
}

void Region::seal() {
  sealed_ = true;
  close();
}

bool Region::is_idle() {
  const Lock lock(mutex_);
  return in_flight_ == 0 && failed_.empty() && waiting_.empty();
}

void Region::rebind(Time asked) {
  const auto reopen = [&](const auto& session) {
    auto [record, map] = session->open(target_, access_);
    if (has_left_pointer(record)) {
      follow(*session);
    }
    Binding binding{session, std::move(map)};
    const Lock lock(mutex_);
    std::swap(binding_, binding);
    history_.note(record);
  };
  client_->persevere(reopen, asked);
}

Record Region::sync() {
  client_->check_may_block();
  Lock lock(mutex_);
  const std::uint64_t operations = history_.operations();
  lock.unlock();
  Record record;
  client_->persevere([&](const auto& session) {
    record = decode<Record>(session->call(Method::kSync, encode(target_), Session::Pace::kSlow));
    if (has_left_pointer(record)) {
      follow(*session);
    }
  });
  lock.lock();
  history_.note(record);
  history_.check(target_.name, History::Use::kWrite);
  history_.note_sync(record, operations);
  return record;
}

}  // namespace libzap::region
