#include "libzap/region/rails.hpp"

#include <algorithm>

#include "libzap/region/rail_watch.hpp"

namespace libzap::region {
namespace {

constexpr std::chrono::seconds kSearchPeriod{5};

// Such a transfer is striped even while the side rails are down, so that they can join in.
constexpr std::size_t kAlwaysStriped = 8 * kMiB;

// Returns an address for each of the daemon's `offered` ones that this host's devices can reach.
std::vector<std::string> pair_with_devices(const Connection& lead, const std::string& offered) {
  const zap_transport& plugin = lead.endpoint().plugin();
  const SocketAddress own = lead.endpoint().addressing().ends().remote.unmapped();
  std::vector<sockaddr_storage> places{own.stored()};
  std::vector<std::string> texts{""};
  for (const std::string& text : Address::parse(offered).rails) {
    const Address address = Address::parse(text);
    if (address.has_host_name() || address.is_wildcard() || own.is_link_local()) {
      continue;
    }
    if (const SocketAddress place = address.resolve().front();
        place.family() == own.family() && place.with_port(0) != own.with_port(0)) {
      places.push_back(place.stored());
      texts.push_back(fmt::format("{}:{}", plugin.name, place.text()));
    }
  }
  std::vector<std::string> paired;
  auto add = [&](std::size_t index, const char* options) {
    attempt([&] { paired.push_back(texts.at(index) + options); }, set_error);
  };
  const auto report = [](std::size_t index, const char* options, void* context) {
    (*static_cast<decltype(add)*>(context))(index, options);
  };
  if (places.size() > 1 && plugin.pair(lead.endpoint().connection().link(), places.data(),
                                       places.size(), report, &add) != ZAP_ERR_OK) {
    log(ZAP_LOG_INFO, zap_last_error());
  }
  return paired;
}

}  // namespace

Rails::Rails(Client& client, const Address& address)
    : client_(client), may_stripe_(address.rails.size() > 1) {
  for (const std::string& text : address.rails) {
    all_.push_back(std::make_shared<Rail>(text, all_.size() + 1, false));
  }
}

std::vector<RailPtr> Rails::all() const {
  const Lock lock(mutex_);
  return all_;
}

std::vector<RailPtr> Rails::candidates_for_lead() const {
  std::vector<RailPtr> sound;
  std::vector<RailPtr> failed;
  for (const RailPtr& rail : all()) {
    if (const Rail::Record record = rail->record(); !record.is_foreign || record.is_proven) {
      (record.cause.empty() ? sound : failed).push_back(rail);
    }
  }
  sound.insert(sound.end(), failed.begin(), failed.end());
  return sound;
}

// A user who names several rails has made the choice.
Task<> Rails::lead_with(RailPtr rail, ConnectionPtr connection,
                        std::chrono::milliseconds patience) {
  rail->note_connected(connection);
  bool searches = !rail->is_learned() && connection->endpoint().plugin().pair != nullptr;
  {
    const Lock lock(mutex_);
    searches = searches && (all_.size() == 1 || all_[1]->is_learned());
    if (!std::exchange(has_had_lead_, true)) {
      awaited_until_ =
          Clock::now() + std::min(client_.timeout() / 4, std::chrono::milliseconds(1000));
    }
    lead_ = connection;
    is_watched_ = false;
    next_search_ = kNever;
  }
  if (searches) {
    co_await search(connection, patience);
  }
  watch(connection);
}

Task<> Rails::search(ConnectionPtr lead, std::chrono::milliseconds patience) {
  const std::string reply = co_await lead->call_within(patience, Method::kRails, "");
  if (reply.empty()) {
    co_return;
  }
  const std::vector<std::string> found = pair_with_devices(*lead, reply);
  const Lock lock(mutex_);
  for (const std::string& text : found) {
    const Address address = Address::parse(text);
    const auto is_known = [&](const RailPtr& rail) {
      return rail->address().host == address.host && rail->address().port == address.port;
    };
    if (all_.size() < kMostRails && std::ranges::none_of(all_, is_known)) {
      all_.push_back(std::make_shared<Rail>(text, all_.size() + 1, true));
    }
  }
  next_search_ = Clock::now() + kSearchPeriod;
}

// `client` keeps `rails` alive.
Task<> Rails::search_again(std::shared_ptr<Client> client, Rails& rails, ConnectionPtr lead) {
  co_await rails.search(lead, client->timeout());
  rails.watch(lead);
}

// Nothing is faster than the direct copies of a lead on shm.
void Rails::watch(const ConnectionPtr& lead) {
  Lock lock(mutex_);
  if (lead_.lock() != lead) {
    return;
  }
  may_stripe_ = !lead->is_direct() && (all_.size() > 1 || next_search_ != kNever);
  if (all_.size() > 1 && !std::exchange(is_watched_, true)) {
    lock.unlock();
    client_.spawn(RailWatch::run(std::make_shared<RailWatch>(client_, *this, lead)));
  }
}

Task<> Rails::await_named() {
  const Time deadline = awaited_until_;
  const std::vector<RailPtr> rails = all();
  const auto is_untried = [](const RailPtr& rail) {
    return !rail->is_learned() && !rail->record().was_tried;
  };
  for (tried_.reset(); std::ranges::any_of(rails, is_untried) && Clock::now() < deadline;
       tried_.reset()) {
    co_await tried_.wait(deadline);
  }
  for (const RailPtr& rail : rails) {
    if (const Rail::Record record = rail->record(); record.is_foreign && !rail->is_learned()) {
      throw Failure(ZAP_ERR_PARAMETER, "{}", record.cause);
    }
  }
  awaited_until_ = Time();
  const bool has_lead =
      std::ranges::any_of(rails, [](const RailPtr& rail) { return rail->connection() != nullptr; });
  for (const RailPtr& rail : rails) {
    if (has_lead && !rail->connection() && rail->should_tell(true)) {
      const std::string cause = rail->record().cause;
      client_.report_notice(
          "a rail is left out: " +
          (cause.empty() ? rail->address().text + " has not answered yet" : cause));
    }
  }
}

void Rails::need_all() {
  if (!are_all_needed_.exchange(true)) {
    const Lock lock(mutex_);
    if (const ConnectionPtr lead = lead_.lock()) {
      lead->note_use();
      lead->stirred().set();
    }
  }
}

void Rails::note_lead_cut(bool soon) {
  patience_with_lead_ = soon ? std::min(2 * patience_with_lead_, 16 * kPatience) : kPatience;
}

bool Rails::should_stripe(zap_op_kind kind, std::uint64_t bytes) {
  if (bytes < kShortestStriped) {
    return false;
  }
  need_all();
  std::array<RailLoad, kMostRails> loads;
  std::size_t count = 0;
  Lock lock(mutex_);
  for (const RailPtr& rail : all_) {
    if (const ConnectionPtr connection = rail->connection()) {
      loads.at(count++) = rail->load(kind);
      if (!connection->is_side_rail()) {
        std::swap(loads.front(), loads.at(count - 1));
      }
    }
  }
  const bool is_long = all_.size() > 1 && bytes >= kAlwaysStriped;
  if (ConnectionPtr lead = lead_.lock(); lead && Clock::now() >= next_search_) {
    next_search_ = Clock::now() + kSearchPeriod;
    lock.unlock();
    attempt(
        [&] { client_.spawn(search_again(client_.shared_from_this(), *this, std::move(lead))); },
        set_error);
  }
  return is_long || does_striping_pay(std::span(loads).first(count), bytes);
}

}  // namespace libzap::region
