#include "libzap/region/client.hpp"

#include <algorithm>

#include "protocol/automatic_key.hpp"

namespace libzap::region {
namespace {

using std::chrono::milliseconds;

Settings settings_for(const zap_client_options& options) {
  constexpr std::chrono::hours kLongest{24};
  if (std::cmp_greater(options.timeout_ms, milliseconds(kLongest).count())) {
    throw Failure(ZAP_ERR_PARAMETER, "the timeout can be at most 24 hours");
  }
  Settings settings = Endpoint::settings_in(static_cast<Group*>(options.group));
  if (options.timeout_ms != 0) {
    settings.handshake_timeout = settings.peer_timeout = milliseconds(options.timeout_ms);
  }
  return settings;
}

// Another try would get the same answer.
bool is_refusal(const Failure& failure) {
  return failure.status() == ZAP_ERR_REMOTE_PERMISSION || failure.status() == ZAP_ERR_PARAMETER;
}

// Otherwise its path has failed, and trying that address first could use up a whole timeout.
bool was_ended_by_daemon(const Lost& lost) {
  return lost.status() == ZAP_ERR_NOT_CONNECTED || lost.status() == ZAP_ERR_REMOTE_PERMISSION;
}

}  // namespace

Client::Client(std::vector<Address> addresses, const zap_client_options& options)
    : addresses_(std::move(addresses)),
      options_(options),
      group_(options.group == nullptr ? nullptr
                                      : static_cast<Group*>(options.group)->shared_from_this()),
      settings_(settings_for(options)) {
  if (addresses_.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "a client needs at least one address");
  }
  if ((options.identity == nullptr) != (options.key_file == nullptr)) {
    throw Failure(ZAP_ERR_PARAMETER, "an identity and its key file go together");
  }
  hello_.client = random_bytes(kNonceSize);
  if (options.identity != nullptr) {
    check_name(options.identity, "an identity");
    hello_.identity = options.identity;
    key_ = Key::load(options.key_file);
  } else {
    hello_.automatic_key = 1;
  }
}

Client& Client::connect(std::vector<Address> addresses, const zap_client_options& options) {
  const auto client = std::make_shared<Client>(std::move(addresses), options);
  client->check_may_block();
  client->session();
  return *(client->handle_ = client);
}

void Client::free() {
  const auto last = std::move(handle_);
  Lock lock(mutex_);
  closed_ = true;
  const std::array sessions{std::move(session_), candidate_};
  changed_.notify_all();
  lock.unlock();
  for (const auto& session : sessions) {
    if (session) {
      session->abort();
      session->await_end();
    }
  }
  if (!IoThread::inside(group())) {
    errands_.await();
  }
}

void Client::check_open() const {
  if (closed_) {
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the client has been freed");
  }
}

void Client::check_may_block() const {
  check_may_wait(group());
  if (errands_.is_current()) {
    throw Failure(ZAP_ERR_BUSY, "a callback cannot wait for its own client");
  }
}

void Client::notify(const std::string& text) const {
  log(ZAP_LOG_INFO, text);
  if (options_.on_notice != nullptr) {
    options_.on_notice(text.c_str(), options_.context);
  }
}

// It is read at each login, as the daemon may have made it since the last.
std::optional<Key> Client::automatic_key() const {
  try {
    return find_automatic_key();
  } catch (const Failure& failure) {
    notify(fmt::format("{}; going on without that key", failure.what()));
    return std::nullopt;
  }
}

std::shared_ptr<Session> Client::dial(const Address& address) {
  auto session = Session::dial(address, group(), settings_);
  try {
    Lock lock(mutex_);
    check_open();
    candidate_ = session;
    lock.unlock();
    session->log_in(hello_, key_, [this] { return automatic_key(); });
    session->when_changed([weak = weak_from_this()] {
      if (const auto client = weak.lock()) {
        client->follower_.wake();
      }
    });
  } catch (...) {
    session->end();
    throw;
  }
  return session;
}

std::shared_ptr<Session> Client::dial_in_turn(std::size_t first) {
  std::optional<Failure> refusal;
  for (std::size_t tried = 1;; ++tried) {
    const std::size_t index = (first + tried - 1) % addresses_.size();
    try {
      auto session = dial(addresses_[index]);
      current_ = index;
      return session;
    } catch (const Failure& failure) {
      refusal = is_refusal(failure) ? failure : refusal;
      if (tried == addresses_.size()) {
        refusal ? throw Failure(*refusal) : throw Lost(failure.status(), "{}", failure.what());
      }
      if (rounds_ == 0) {
        notify(fmt::format("{}; falling back to {}", failure.what(), addresses_[index + 1].text));
      }
    }
  }
}

std::shared_ptr<Session> Client::session() {
  Lock lock(mutex_);
  if (const std::uint64_t round = rounds_; dialling_) {
    changed_.wait(lock, [&] { return rounds_ != round; });
    if (dial_failure_) {
      dial_failure_->raise();
    }
    check_open();
    return session_;
  }
  check_open();
  auto session = session_;
  if (session && session->is_up()) {
    return session;
  }
  dialling_ = true;
  lock.unlock();

  std::optional<Setback> failure;
  try {
    if (!session) {
      session = dial_in_turn(0);
    } else {
      const Lost lost = session->end();
      if (!std::exchange(announced_, true)) {
        notify(fmt::format("{}; connecting again", lost.what()));
      }
      session = dial_in_turn(was_ended_by_daemon(lost) ? 0 : current_ + 1);
      announced_ = false;
      notify(fmt::format("connected again, to {}", address()));
    }
  } catch (const Lost& lost) {
    failure = {lost.status(), lost.what(), true};
  } catch (const Failure& refusal) {
    failure = {refusal.status(), refusal.what(), false};
  } catch (const std::exception&) {
    failure = {ZAP_ERR_RESOURCE, "out of memory", false};
  }

  lock.lock();
  const auto tried = std::move(candidate_);
  dialling_ = false;
  ++rounds_;
  dial_failure_ = std::move(failure);
  changed_.notify_all();
  check_open();
  if (dial_failure_) {
    dial_failure_->raise();
  }
  gave_up_.reset();
  return session_ = session;
}

bool Client::is_final(const Failure& failure) const {
  return failure.status() == ZAP_ERR_TIMEOUT && addresses_.size() == 1;
}

void Client::persevere(const std::function<void(const std::shared_ptr<Session>&)>& use,
                       Time since) {
  constexpr milliseconds kLongestPause{1000};
  if (const Lock lock(mutex_); gave_up_ && gave_up_at_ > since) {
    gave_up_->raise();
  }
  Time deadline = kNever;
  for (milliseconds pause{10};; pause = std::min(2 * pause, kLongestPause)) {
    try {
      use(session());
      return;
    } catch (const Lost& lost) {
      deadline = std::min(deadline, Clock::now() + settings_.handshake_timeout);
      if (is_final(lost) || Clock::now() >= deadline) {
        const Lock lock(mutex_);
        gave_up_ = {lost.status(), lost.what(), true};
        gave_up_at_ = Clock::now();
        throw;
      }
    }
    // The jitter keeps the clients of a daemon that restarts from coming back all at once.
    const auto jitter = pause * static_cast<int>(random_id() / 2 % 50) / 100;
    pause_until(std::min(deadline, Clock::now() + pause - jitter));
  }
}

void Client::pause_until(Time time) {
  Lock lock(mutex_);
  changed_.wait_until(lock, time, [this] { return closed_; });
}

bool Client::is_closed() {
  const Lock lock(mutex_);
  return closed_;
}

std::string Client::call(Method method, std::string_view request, Session::Pace pace,
                         milliseconds extra) {
  check_may_block();
  std::string reply;
  persevere([&](const auto& session) { reply = session->call(method, request, pace, extra); });
  return reply;
}

void Client::call_once(Method method, std::string_view request, std::string_view what) {
  check_may_block();
  persevere([&](const auto& session) {
    session->call(Method::kPing, {});  // a connection that was already dead leaves no doubt
    try {
      session->call(method, request, Session::Pace::kSlow);
    } catch (const Lost& lost) {
      throw Failure(ZAP_ERR_FLUSH, "{} may or may not have happened: {}", what, lost.what());
    }
  });
}

}  // namespace libzap::region
