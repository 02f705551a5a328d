#include "libzap/region/side_maps.hpp"

namespace libzap::region {

SideMaps::Found SideMaps::find(Client& client, const Rail& rail, const ConnectionPtr& connection) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[rail.number()];
  if (entry.connection.lock() != connection || Clock::now() >= entry.next_try) {
    client.spawn(open(shared_from_this(), rail.number(), connection));
    entry = {connection};
  }
  return {entry.map ? share_reference(*entry.map) : nullptr,
          !entry.map && entry.next_try == kNever};
}

// The lead reports any fault that matters.
Task<> SideMaps::open(std::shared_ptr<SideMaps> self, std::size_t rail, ConnectionPtr connection) {
  Opened opened;
  try {
    opened = co_await connection->open(self->request_);
  } catch (const std::exception& error) {
    log(ZAP_LOG_INFO, error.what());
  }
  const bool is_whole = opened.map && opened.map->length() >= self->size_;
  self->settle(rail, connection, is_whole ? std::move(opened.map) : nullptr);
}

void SideMaps::avoid(const Rail& rail, const ConnectionPtr& connection) {
  settle(rail.number(), connection, nullptr);
}

void SideMaps::settle(std::size_t rail, const ConnectionPtr& connection, MapReference map) {
  constexpr std::chrono::seconds kPause{1};
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(rail);
      found != entries_.end() && found->second.connection.lock() == connection) {
    found->second.next_try = map ? kNever : Clock::now() + kPause;
    found->second.map.swap(map);
  }
}

void SideMaps::clear() {
  const std::lock_guard lock(mutex_);
  entries_.clear();
}

}  // namespace libzap::region
