#include "libzap/region/expiry_guard.hpp"

#include "libzap/region/route.hpp"

namespace libzap::region {

using std::chrono::milliseconds;

struct ExpiryGuard::Guarded {
  Guarded(Client& client, const Target& target) : route(client, target), request(encode(target)) {}

  Route route;
  const std::string request;
  bool is_being_touched = false;  // only the client's background tasks use this
};

std::shared_ptr<ExpiryGuard::Guarded> ExpiryGuard::add(const Target& target,
                                                       milliseconds lifetime) {
  const milliseconds period = std::min<milliseconds>(lifetime / 3, std::chrono::minutes(1));
  auto region = std::make_shared<Guarded>(client_, target);
  const std::lock_guard lock(mutex_);
  if (!by_period_.contains(period)) {
    client_.spawn(run(client_.shared_from_this(), period));
  }
  by_period_[period].push_back(region);
  return region;
}

// `client` keeps this object alive.
Task<> ExpiryGuard::run(std::shared_ptr<Client> client, milliseconds period) {
  while (!client->is_freed()) {
    co_await client->pause_until(Clock::now() + period);
    const std::lock_guard lock(mutex_);
    std::vector<std::weak_ptr<Guarded>>& regions = by_period_[period];
    std::erase_if(regions, [](const auto& each) { return each.expired(); });
    if (regions.empty()) {
      by_period_.erase(period);
      break;
    }
    for (const std::weak_ptr<Guarded>& each : regions) {
      attempt([&] { client->spawn(touch(client, each.lock())); }, set_error);
    }
  }
}

// The handle's next call meets any failure that matters.
Task<> ExpiryGuard::touch([[maybe_unused]] std::shared_ptr<Client> client,
                          std::shared_ptr<Guarded> region) {
  if (region && !std::exchange(region->is_being_touched, true)) {
    try {
      co_await region->route.call(Method::kTouch, region->request);
    } catch (const std::exception& error) {
      log(ZAP_LOG_DEBUG, error.what());
    }
    region->is_being_touched = false;
  }
}

}  // namespace libzap::region
