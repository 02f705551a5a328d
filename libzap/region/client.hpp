#pragma once

#include <zap/region.h>

#include "libzap/region/errands.hpp"
#include "libzap/region/follower.hpp"
#include "libzap/region/session.hpp"

struct zap_client {};

namespace libzap::region {

// A daemon, by whichever of its addresses answers. Its calls block.
class Client : public zap_client, public std::enable_shared_from_this<Client>, Immovable {
 public:
  // The application's handle, which free() gives up.
  static Client& connect(std::vector<Address> addresses, const zap_client_options& options);
  Client(std::vector<Address> addresses, const zap_client_options& options);
  void free();

  // The connection. If that is down, it tries each address once.
  std::shared_ptr<Session> session();

  // Repeats `use` on new connections, with growing pauses, for as long as it throws Lost and the
  // timeout allows. Work that has been waiting `since` shares the fate of what has given up
  // meanwhile.
  void persevere(const std::function<void(const std::shared_ptr<Session>&)>& use,
                 Time since = kNever);

  std::string call(Method method, std::string_view request,
                   Session::Pace pace = Session::Pace::kSlow, std::chrono::milliseconds extra = {});

  // For what must not happen twice. `what` names it, in case its outcome is unknown.
  void call_once(Method method, std::string_view request, std::string_view what);

  // Whether to report this at once, as its time is spent and there is no other way to try.
  [[nodiscard]] bool is_final(const Failure& failure) const;

  // Throws Failure in a callback that a wait would hold up.
  void check_may_block() const;

  void notify(const std::string& text) const;
  void pause_until(Time time);  // or until it is freed
  bool is_closed();

  [[nodiscard]] std::chrono::milliseconds timeout() const { return settings_.handshake_timeout; }
  [[nodiscard]] Group* group() const { return group_.get(); }
  [[nodiscard]] PollMode poll() const { return settings_.poll; }
  [[nodiscard]] const std::string& address() const { return addresses_[current_].text; }
  [[nodiscard]] Errands& errands() { return errands_; }
  [[nodiscard]] Follower& follower() { return follower_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // A failure that several threads may each throw. Making one cannot fail, or they would wait on.
  struct Setback {
    Setback(zap_err_t its_status, const char* its_cause, bool is_lost) noexcept
        : status(its_status), lost(is_lost) {
      keep_cause(cause, its_cause);
    }

    [[noreturn]] void raise() const {
      lost ? throw Lost(status, "{}", cause) : throw Failure(status, "{}", cause);
    }

    zap_err_t status;
    std::string cause;
    bool lost;
  };

  std::shared_ptr<Session> dial_in_turn(std::size_t first);
  std::shared_ptr<Session> dial(const Address& address);
  [[nodiscard]] std::optional<Key> automatic_key() const;
  void check_open() const;

  const std::vector<Address> addresses_;
  const zap_client_options options_;  // its pointers to text are not kept valid
  const std::shared_ptr<Group> group_;
  const Settings settings_;
  Hello hello_;
  std::optional<Key> key_;
  std::atomic<std::size_t> current_ = 0;
  std::shared_ptr<Client> handle_;
  Errands errands_;
  Follower follower_{*this};

  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  std::shared_ptr<Session> session_;    // the last that logged in
  std::shared_ptr<Session> candidate_;  // one that is trying to
  // One thread at a time dials, and those that wait for it share its result.
  bool dialling_ = false;
  std::uint64_t rounds_ = 0;
  std::optional<Setback> dial_failure_;
  bool announced_ = false;          // that session_ is lost
  std::optional<Setback> gave_up_;  // since the last login
  Time gave_up_at_;
};

}  // namespace libzap::region
