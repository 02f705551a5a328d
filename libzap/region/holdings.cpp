#include "libzap/region/holdings.hpp"

namespace libzap::region {
namespace {

void send_release(Connection& connection, std::uint64_t token, bool still_mapped = false) noexcept {
  const auto send = [&] {
    connection.call_async(Method::kRelease,
                          encode(ReleaseRequest{{"", 0, 0, token}, still_mapped ? 1U : 0U}));
  };
  attempt(send, set_error);
}

}  // namespace

void Holdings::add_claim(std::uint64_t token) {
  const std::lock_guard lock(mutex_);
  claims_.insert(token);
}

void Holdings::forget_claim(std::uint64_t token) noexcept {
  const std::lock_guard lock(mutex_);
  claims_.erase(token);
}

void Holdings::release_claim(std::uint64_t token, bool still_mapped) noexcept {
  const std::lock_guard lock(mutex_);
  claims_.erase(token);
  if (connection_) {
    send_release(*connection_, token, still_mapped);
  }
}

std::vector<std::uint64_t> Holdings::claims() {
  const std::lock_guard lock(mutex_);
  return {claims_.begin(), claims_.end()};
}

std::uint64_t Holdings::add_handle(const Target& target) {
  const std::lock_guard lock(mutex_);
  handles_.emplace(++last_handle_, target);
  return last_handle_;
}

bool Holdings::note_opened(std::uint64_t handle, const Description& region) {
  const std::lock_guard lock(mutex_);
  handles_.at(handle).id = region.id;
  return region.expire_ms != 0 && expiring_handles_.insert(handle).second && connection_ &&
         !connection_->is_up();
}

void Holdings::remove_handle(std::uint64_t handle) noexcept {
  const std::lock_guard lock(mutex_);
  handles_.erase(handle);
  expiring_handles_.erase(handle);
  if (connection_) {
    attempt([&] { connection_->call_async(Method::kClose, encode(handle)); }, set_error);
  }
}

void Holdings::move_to(ConnectionPtr connection, std::span<const std::uint64_t> named) noexcept {
  const std::lock_guard lock(mutex_);
  connection_.swap(connection);
  if (!connection_) {
    return;
  }
  for (const std::uint64_t token : named) {
    if (!claims_.contains(token)) {  // it was given up during the login
      send_release(*connection_, token);
    }
  }
  attempt([this] { name_handles(); }, set_error);
}

// The caller holds the lock.
void Holdings::name_handles() {
  constexpr std::size_t kMostInACall = 128;
  std::vector<OpenRequest> some;
  for (const auto& [number, target] : handles_) {
    some.push_back({.target = target, .handle = number});
    if (some.size() == kMostInACall || number == handles_.rbegin()->first) {
      connection_->call_async(Method::kKeep, encode(std::exchange(some, {})));
    }
  }
}

bool Holdings::need_connection() {
  const std::lock_guard lock(mutex_);
  return !claims_.empty() || !expiring_handles_.empty() ||
         (!handles_.empty() && connection_ && connection_->is_asked_to_return());
}

}  // namespace libzap::region
