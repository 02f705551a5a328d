#include "libzap/region/members.hpp"

#include <algorithm>

#include "libzap/region/client.hpp"

namespace libzap::region {

void Members::note_login(const Connection::Greeting& greeting) {
  const Lock lock(mutex_);
  if (!greeting.member.empty()) {
    entry_ = greeting.member;
    lease_ = std::chrono::milliseconds(greeting.lease_ms);
  }
  if (guides_.empty()) {
    guides_.push_back(&client_);
  }
  is_cluster_ = !greeting.member.empty();
  is_known_ = true;
}

// A new connection to the entry could take the client's whole timeout, so the others come first.
Client& Members::guide() {
  const bool has_entry = client_.is_connected();
  const Lock lock(mutex_);
  if (!has_entry && guides_.front() == &client_ && !std::exchange(has_left_entry_, true)) {
    std::ranges::rotate(guides_, guides_.begin() + 1);
  }
  return *guides_.front();
}

void Members::note_failure(const Client& of) {
  const Lock lock(mutex_);
  const auto name_of = [&](const Client& each) -> const std::string& {
    return &each == &client_ ? entry_ : each.member();
  };
  std::deque<Client*> reordered;
  for (const bool has_failed : {false, true}) {
    std::ranges::copy_if(guides_, std::back_inserter(reordered), [&](const Client* each) {
      return (name_of(*each) == name_of(of)) == has_failed;
    });
  }
  guides_ = std::move(reordered);
}

void Members::add_guides(const std::vector<Member>& members) {
  constexpr std::size_t kMost = 8;
  for (const Member& member : std::span(members).first(std::min(members.size(), kMost / 2))) {
    Client* client = nullptr;
    attempt([&] { client = &client_for(member); }, set_error);
    const Lock lock(mutex_);
    if (client == nullptr || std::ranges::count(guides_, client) > 0) {
      continue;
    }
    if (guides_.size() == kMost) {
      guides_.erase(guides_.end() - (guides_.back() == &client_ ? 2 : 1));
    }
    guides_.insert(guides_.begin() + 1, client);
  }
}

Task<Location> Members::locate(const LocateRequest& request) {
  Client& asked = guide();
  Lock lock(mutex_);
  const std::chrono::milliseconds patience = std::min(lease_, client_.timeout());
  lock.unlock();
  const std::string encoded = encode(request);
  Location location;
  const Client::UseConnection ask = [&](const ConnectionPtr& connection) -> Task<> {
    location =
        decode<Location>(co_await connection->call_within(patience, Method::kLocate, encoded));
  };
  try {
    co_await asked.use_connection(ask, true);
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_REMOTE_MAP) {
      note_failure(asked);
    }
    throw;
  }
  add_guides(location.others);
  if (location.is_current == 0) {
    note_failure(asked);
  }
  if (!location.cause.empty()) {
    throw Failure(ZAP_ERR_ROUTE, "{}", location.cause);
  }
  co_return location;
}

// The user's own address comes before the member's others, as it may have rails or be a tunnel.
// Only shm, or rdma in place of TCP, is faster.
Client& Members::client_for(const Member& member) {
  const Lock lock(mutex_);
  for (auto [each, end] = known_.equal_range(member.name); each != end; ++each) {
    if (each->second.member == member) {
      return *each->second.client;
    }
  }
  client_.check_not_freed();
  const Address own = Address::parse(client_.address());
  const std::string name = entry_.substr(0, entry_.find('/') + 1) + member.name;
  std::vector<Address> addresses;
  for (const std::string& text : addresses_to_try(member, own.text)) {
    addresses.push_back(Address::parse(text));
  }
  if (name == entry_) {
    const auto is_slower = [&](const Address& other) {
      return own.transport == "shm" || other.transport == own.transport ||
             (other.transport != "shm" && (other.transport != "rdma" || own.rails.size() > 1));
    };
    std::erase_if(addresses, [&](const Address& other) { return other.text == own.text; });
    addresses.insert(std::ranges::find_if(addresses, is_slower), own);
  }
  if (addresses.empty()) {
    throw Failure(ZAP_ERR_HOST_UNREACHABLE,
                  "the member '{}' has no {}address that leads to it from here; see zapctl members",
                  member.name, own.transport == "tls" ? "tls " : "");
  }
  auto client = std::make_shared<Client>(client_, name, std::move(addresses), lease_);
  return *known_.emplace(member.name, Known{member, std::move(client)})->second.client;
}

void Members::free() {  // NOLINT(misc-no-recursion): a member client has no members
  Lock lock(mutex_);
  lock.unlock();  // client_for() has finished, and from now on only reads
  for (const auto& [name, known] : known_) {
    known.client->free();
  }
}

}  // namespace libzap::region
