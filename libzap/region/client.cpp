#include "libzap/region/client.hpp"

#include <algorithm>

namespace libzap::region {
namespace {

using std::chrono::milliseconds;

Settings settings_for(const zap_client_options& options) {
  constexpr std::chrono::hours kLongest{24};
  if (std::cmp_greater(options.timeout_ms, milliseconds(kLongest).count())) {
    throw Failure(ZAP_ERR_PARAMETER, "the timeout can be at most 24 hours");
  }
  Settings settings = settings_in(static_cast<Group*>(options.group));
  if (options.timeout_ms != 0) {
    settings.handshake_timeout = settings.peer_timeout = milliseconds(options.timeout_ms);
    settings.timeouts_are_clients = true;
  }
  return settings;
}

Settings with_patience(Settings settings, milliseconds patience) {
  settings.handshake_timeout = std::min(settings.handshake_timeout, patience);
  settings.peer_timeout = std::min(settings.peer_timeout, patience);
  return settings;
}

// Whether another try would get the same answer.
bool is_refusal(const Failure& failure) {
  return failure.status() == ZAP_ERR_REMOTE_PERMISSION || failure.status() == ZAP_ERR_PARAMETER ||
         dynamic_cast<const OtherRelease*>(&failure) != nullptr;
}

// If the daemon did not end a connection, its path has failed, and trying the same address first
// could use up a whole timeout.
bool was_ended_by_daemon(const ConnectionLost& lost) {
  return lost.status() == ZAP_ERR_NOT_CONNECTED || lost.status() == ZAP_ERR_REMOTE_PERMISSION;
}

// The first of the rails' transports whose plugin loads.
Transport& first_transport(std::span<const Address> addresses) {
  for (const Address& address : addresses) {
    for (const std::string& rail : address.rails) {
      const std::string name = Address::parse(rail).transport;
      if (attempt([&] { Transport::named(name); }, set_error) == ZAP_ERR_OK) {
        return Transport::named(name);
      }
    }
  }
  return Transport::named(addresses.back().transport);
}

// The failure of all of an address's rails. It tells of those that the user has named, and keeps
// only the last one's remedy, which follows a semicolon.
Failure failure_of_all(zap_err_t status, std::span<const RailPtr> rails) {
  std::string causes;
  for (const RailPtr& rail : rails) {
    const std::string cause = rail->record().cause;
    if (!rail->is_learned() && causes.find(cause) == std::string::npos) {
      causes = causes.empty()
                   ? cause
                   : fmt::format("{}, and {}", causes.substr(0, causes.find("; ")), cause);
    }
  }
  return {status, "{}", causes};
}

}  // namespace

struct Client::Round {
  // Each waiter gets an exception of its own.
  [[nodiscard]] ConnectionPtr result() const {
    if (status == ZAP_ERR_OK) {
      return connection;
    }
    if (lost) {
      throw ConnectionLost(status, "{}", cause);
    }
    throw Failure(status, "{}", cause);
  }

  void fail(bool is_lost) noexcept {
    status = record_current_exception();
    keep_cause(cause, zap_last_error());
    lost = is_lost;
  }

  bool is_first = false;
  std::vector<std::uint64_t> claims;  // that the login has named

  // The client's mutex guards these, so that free() can end what the round waits for.
  std::shared_ptr<Dial> dial;
  Time ended_at = kNever;

  Event ended;
  ConnectionPtr connection;
  zap_err_t status = ZAP_ERR_OK;
  std::string cause;
  bool lost = false;
};

Client::Client(std::vector<Address> addresses, const zap_client_options& options)
    : addresses_(std::move(addresses)),
      options_(options),
      group_(options.group == nullptr ? nullptr
                                      : static_cast<Group*>(options.group)->shared_from_this()),
      settings_(settings_for(options)),
      login_(options) {
  if (addresses_.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "a client needs at least one address");
  }
  for (const Address& address : addresses_) {
    rails_.emplace_back(*this, address);
  }
}

// It reads only what never changes in the inherited client.
Client::Client(const Client& inherited, InChild)
    : addresses_(inherited.addresses_),
      options_(inherited.options_),
      settings_(inherited.settings_),
      login_(inherited.login_, Login::NewSession()) {
  for (const Address& address : addresses_) {
    rails_.emplace_back(*this, address);
  }
}

Client::Client(const Client& parent, std::string member, std::vector<Address> addresses,
               milliseconds patience)
    : addresses_(std::move(addresses)),
      options_(parent.options_),
      group_(parent.group_),
      settings_(with_patience(parent.settings_, patience)),
      member_(std::move(member)),
      login_(parent.login_, Login::NewSession()) {
  for (const Address& address : addresses_) {
    rails_.emplace_back(*this, address);
  }
}

Client& Client::newest() {
  Client* client = this;
  while (Client* next = client->successor_) {
    client = next;
  }
  return *client;
}

Client& Client::successor() {
  if (Client& last = newest(); !last.is_inherited()) {
    return last;
  }
  if (group_) {
    group_->check_own_process();
  }
  const std::lock_guard lock(process_mutex());
  Client& last = newest();
  if (!last.is_inherited()) {
    return last;
  }
  if (last.given_up_) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the client has been freed");
  }
  last.successor_share_ = std::make_shared<Client>(last, InChild());
  last.successor_ = last.successor_share_.get();
  return *last.successor_share_;
}

Client& Client::make(std::vector<Address> addresses, const zap_client_options& options) {
  const auto client = std::make_shared<Client>(std::move(addresses), options);
  return *(client->handle_ = client);
}

void Client::free() {  // NOLINT(misc-no-recursion): a member client has no members
  given_up_ = true;
  if (is_inherited()) {
    return;
  }
  const auto last = std::move(handle_);
  freed_.set();
  Lock lock(mutex_);
  ConnectionPtr current = std::move(connection_);
  const std::shared_ptr<Dial> dial = round_ ? round_->dial : nullptr;
  lock.unlock();
  holdings_.move_to(nullptr, {});
  const std::array connections{std::move(current), dial ? dial->abandon() : nullptr};
  for (const ConnectionPtr& connection : connections) {
    if (connection) {
      connection->close_and_wait();
    }
  }
  members_.free();
  if (background_) {  // which spawn() no longer changes
    background_->wait_until_idle();
  }
}

void Client::check_not_freed() const {
  if (is_freed()) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the client has been freed");
  }
}

void Client::check_own_process() const {
  if (is_inherited()) {
    throw Failure(ZAP_ERR_ENDPOINT,
                  "a hold, a draft or a publication belongs to the parent process; make a new one");
  }
}

void Client::spawn(Task<> task) {
  const auto choose_thread = [this]() -> IoThread& {
    return group_ ? group_->choose_thread()
                  : first_transport(addresses_).pool_thread(-1, settings_.threads_per_pool);
  };
  check_own_process();
  const Lock lock(mutex_);
  check_not_freed();
  if (!background_) {
    background_.reset(new LoopExecutor(group_, choose_thread));
  }
  background_->spawn(std::move(task));
}

// Follows a connection that has logged in.
void Client::watch(Connection& connection) {
  const auto report_loss = [weak = weak_from_this(), &connection] {
    if (const auto client = weak.lock(); client && !client->is_freed()) {
      const ConnectionLost lost = connection.cause();
      client->options_.on_loss(lost.status(), lost.what(), client->options_.context);
    }
  };
  if (options_.on_loss != nullptr && !connection.when_ended(this, report_loss)) {
    report_loss();
  }
  connection.when_changed([weak = weak_from_this()] {
    if (const auto client = weak.lock()) {
      client->follower_.wake();
    }
  });
}

Task<ConnectionPtr> Client::dial_side_rail(Dial& dial, std::size_t number, Login::Terms terms) {
  Settings settings = settings_;
  settings.rail = number;
  return dial.run(login_, std::move(terms), group(), settings);
}

// An address that the daemon gave may mean another host here, so it must lead to that very daemon.
Task<ConnectionPtr> Client::try_rail(Rails& rails, RailPtr rail, milliseconds patience,
                                     Round& round) {
  const auto dial = std::make_shared<Dial>(rail->address());
  {
    const Lock lock(mutex_);
    check_not_freed();
    round.dial = dial;
  }
  round.claims = holdings_.claims();
  const Login::Terms terms{patience, round.claims, nullptr, rail->is_learned() ? epoch() : 0,
                           member_};
  ConnectionPtr connection;
  std::exception_ptr failure;
  try {
    connection = co_await dial->run(login_, terms, group(), settings_);
    co_await rails.lead_with(rail, connection, patience);
    epoch_ = connection->greeting().epoch;
    members_.note_login(connection->greeting());
    is_gone_ = false;
    watch(*connection);
    co_return connection;
  } catch (...) {
    failure = std::current_exception();
  }
  if (connection) {
    co_await connection->close();
  }
  check_not_freed();
  std::rethrow_exception(failure);
}

// Several rails first get a short try each, so that a dead one does not use up the timeout. The
// first that was only slow then gets the time that is left.
Task<ConnectionPtr> Client::try_address(Rails& rails, Round& round) {
  std::vector<RailPtr> tries = rails.candidates_for_lead();
  const std::size_t count = tries.size();
  if (count == 1) {
    co_return co_await try_rail(rails, tries.front(), timeout(), round);
  }
  const milliseconds brief =
      std::clamp(timeout() / static_cast<int>(2 * count), milliseconds(1), milliseconds(1000));
  const Time deadline = Clock::now() + timeout();
  std::exception_ptr refusal;
  zap_err_t status = ZAP_ERR_CONNECT;
  for (std::size_t index = 0; index < tries.size(); ++index) {
    const RailPtr rail = tries[index];
    const auto left = std::chrono::round<milliseconds>(deadline - Clock::now());
    try {
      ConnectionPtr connection =
          co_await try_rail(rails, rail, index < count ? brief : std::max(left, brief), round);
      co_return connection;
    } catch (const Failure& failure) {
      if (is_freed() || failure.status() == ZAP_ERR_INTERRUPTED) {
        throw;
      }
      rail->note_failure(failure.what());
      if (failure.status() == ZAP_ERR_TIMEOUT && tries.size() == count) {
        tries.push_back(rail);
      }
      if (!rail->is_learned()) {
        status = failure.status();
        refusal = is_refusal(failure) ? std::current_exception() : refusal;
      }
    }
  }
  if (refusal) {
    std::rethrow_exception(refusal);
  }
  throw failure_of_all(status, std::span(tries).first(count));
}

// A daemon that restarts in place cuts off the handshakes that are under way. No other round
// follows the first, so that one tries again after a quick failure.
Task<ConnectionPtr> Client::try_address_twice(Rails& rails, Round& round) {
  const Time quick = Clock::now() + std::min(timeout() / 2, milliseconds(1000));
  try {
    ConnectionPtr connection = co_await try_address(rails, round);
    co_return connection;
  } catch (const Failure& failure) {
    const bool may_be_cut_off =
        failure.status() == ZAP_ERR_CONNECT || failure.status() == ZAP_ERR_NOT_CONNECTED;
    if (!round.is_first || !may_be_cut_off || is_refusal(failure) || Clock::now() > quick) {
      throw;
    }
  }
  co_return co_await try_address(rails, round);
}

Task<ConnectionPtr> Client::try_addresses(std::size_t first, Round& round) {
  std::optional<Failure> refusal;
  for (std::size_t tried = 1;; ++tried) {
    const std::size_t index = (first + tried - 1) % addresses_.size();
    try {
      ConnectionPtr connection = co_await try_address_twice(rails_[index], round);
      current_ = index;
      co_return connection;
    } catch (const Failure& failure) {
      if (is_refusal(failure)) {
        refusal = failure;
      }
      if (tried == addresses_.size() && refusal) {
        throw Failure(*refusal);
      }
      if (tried == addresses_.size()) {
        throw ConnectionLost(failure.status(), "{}", failure.what());
      }
      if (round.is_first) {
        report_notice(
            fmt::format("{}; falling back to {}", failure.what(), addresses_[index + 1].text));
      }
    }
  }
}

// Some listeners close for a moment at a restart in place, which is no reason to fall back for
// good. Returns null if the present address does not answer soon.
Task<ConnectionPtr> Client::await_listener(Round& round) {
  constexpr milliseconds kPause{20};
  const Time deadline = Clock::now() + std::min(timeout() / 2, milliseconds(2000));
  for (bool refused = false; !refused && !is_freed() && Clock::now() < deadline;) {
    try {
      ConnectionPtr connection = co_await try_address(rails(), round);
      co_return connection;
    } catch (const Failure& failure) {
      refused = is_refusal(failure);
    }
    co_await pause_until(Clock::now() + kPause);
  }
  co_return nullptr;
}

// A silent member may already have lost its regions to another, so the round ends at the first
// silence. The next one begins with the address after that, unless this one has no path to fail.
Task<ConnectionPtr> Client::try_member(Round& round) {
  const std::size_t first = std::exchange(first_to_try_, 0);
  for (std::size_t tried = 1;; ++tried) {
    const std::size_t index = (first + tried - 1) % addresses_.size();
    try {
      ConnectionPtr connection = co_await try_address(rails_[index], round);
      current_ = index;
      co_return connection;
    } catch (const Failure& failure) {
      const bool is_silent = failure.status() == ZAP_ERR_TIMEOUT;
      if (failure.status() == ZAP_ERR_REMOTE_PERMISSION || is_freed()) {
        throw;
      }
      if (is_silent && addresses_[index].transport != "shm") {
        first_to_try_ = index + 1;
      }
      if (is_silent || tried == addresses_.size()) {
        throw ConnectionLost(failure.status(), "{}", failure.what());
      }
      log(ZAP_LOG_INFO, failure.what());
    }
  }
}

Task<ConnectionPtr> Client::reconnect(ConnectionPtr old, Round& round) {
  if (!member_.empty()) {
    if (old) {
      co_await old->close();
    }
    co_return co_await try_member(round);
  }
  if (!old) {
    co_return co_await try_addresses(0, round);
  }
  co_await old->close();
  const ConnectionLost lost = old->cause();
  ConnectionPtr connection;
  if (!std::exchange(loss_reported_, true)) {
    report_notice(fmt::format("{}; connecting again", lost.what()));
    if (old->is_asked_to_return() && was_ended_by_daemon(lost) && addresses_.size() > 1) {
      connection = co_await await_listener(round);
    }
  }
  if (!connection) {
    const std::size_t first = was_ended_by_daemon(lost) ? 0 : current_ + 1;
    connection = co_await try_addresses(first, round);
  }
  loss_reported_ = false;
  attempt([&] { report_notice(fmt::format("connected again, to {}", connection->address())); },
          set_error);
  co_return connection;
}

Task<ConnectionPtr> Client::connection(Time since) {
  std::shared_ptr<Round> round;
  ConnectionPtr old;
  bool leads = false;
  {
    const Lock lock(mutex_);
    check_not_freed();
    const bool under_way = round_ && round_->ended_at == kNever;
    if (!under_way && connection_ && connection_->is_up()) {
      co_return connection_;
    }
    const bool just_failed =
        !under_way && round_ && round_->ended_at > since && round_->status != ZAP_ERR_OK;
    leads = !under_way && !just_failed;
    if (leads) {
      const bool is_first = std::exchange(round_, std::make_shared<Round>()) == nullptr;
      round_->is_first = is_first;
      old = connection_;
    }
    round = round_;
  }
  if (leads) {
    try {
      round->connection = co_await reconnect(old, *round);
    } catch (const ConnectionLost&) {
      round->fail(true);
    } catch (const std::exception&) {
      round->fail(false);
    }
    end_round(*round);
  }
  co_await round->ended.wait_or_interrupt();
  check_not_freed();
  co_return round->result();
}

void Client::end_round(Round& round) noexcept {
  Lock lock(mutex_);
  round.ended_at = Clock::now();
  const std::shared_ptr<Dial> tried = std::move(round.dial);
  ConnectionPtr old;
  if (round.connection) {  // which free() has aborted through the dial, or will find here
    old = std::exchange(connection_, round.connection);
    holdings_.move_to(connection_, round.claims);
  }
  lock.unlock();
  round.ended.set();
}

bool Client::is_final(const Failure& failure) const {
  return failure.status() == ZAP_ERR_TIMEOUT && addresses_.size() == 1;
}

bool Client::is_connected() {
  const Lock lock(mutex_);
  return connection_ && connection_->is_up();
}

Task<> Client::use_connection(const UseConnection& use, bool harmless, Time since) {
  const Executor& executor = co_await OwnExecutor();
  const ConnectionPtr current = co_await connection(since);
  try {
    co_await use(current);
  } catch (const std::bad_alloc&) {
    // The daemon may have granted what this client has not recorded. The next login undoes that.
    current->endpoint().abort();
    throw;
  } catch (const Failure&) {
    if (!harmless && executor.is_interrupted()) {
      current->endpoint().abort();
    }
    throw;
  }
}

// After a pause it accepts another coroutine's failed round as its own, so that many waiting
// regions do not make many connections. Only the last try, at the deadline, is always a fresh one.
Task<> Client::with_connection(const UseConnection& use, bool harmless) {
  constexpr Clock::duration kShortestPause = milliseconds(10);
  constexpr Clock::duration kLongestPause = milliseconds(1000);
  Time deadline = kNever;
  Time since = kNever;
  while (true) {
    try {
      co_await use_connection(use, harmless, since);
      co_return;
    } catch (const ConnectionLost& lost) {
      since = Clock::now();
      deadline = std::min(deadline, since + timeout());
      const bool refused = lost.status() == ZAP_ERR_CONNECT;
      if (is_final(lost) || since >= deadline || (refused && is_gone_)) {
        is_gone_ = refused;
        throw;
      }
    }
    // A pause adds at most a quarter to the outage. The jitter keeps the clients of a daemon that
    // restarts from coming back all at once.
    const auto pause =
        std::clamp((since - (deadline - timeout())) / 4, kShortestPause, kLongestPause);
    const auto jitter = pause * static_cast<int>(random_id() / 2 % 50) / 100;
    const Time next_try = std::min(deadline, since + pause - jitter);
    co_await pause_until(next_try);
    since = next_try == deadline ? deadline : since;
  }
}

Task<std::string> Client::call(Method method, std::string request) {
  std::string reply;
  const UseConnection make_call = [&](const ConnectionPtr& connection) -> Task<> {
    reply = co_await connection->call(method, request, Connection::Pace::kSlow);
  };
  co_await with_connection(make_call, true);
  co_return reply;
}

}  // namespace libzap::region
