#pragma once

#include <zap/region.h>

#include <deque>

#include "libzap/core/loop/caller_executor.hpp"
#include "libzap/core/loop/loop_executor.hpp"
#include "libzap/region/bounce_buffers.hpp"
#include "libzap/region/dial.hpp"
#include "libzap/region/expiry_guard.hpp"
#include "libzap/region/follower.hpp"
#include "libzap/region/holdings.hpp"
#include "libzap/region/members.hpp"
#include "libzap/region/rails.hpp"

struct zap_client {};

namespace libzap::region {

// A daemon, reached by whichever of its addresses answers. Where that address has several rails,
// the client's connection is the one on the lead rail. Any thread may use it.
//
// If that daemon is in a cluster, the application's client only asks it the way. It has a *member
// client* for each member that it uses, and a Route leads each call to the right one.
//
// All its work is written as coroutines. A blocking call runs one on the caller's thread with
// block_on(). What nobody waits for, such as a reconnection, runs on an I/O thread with spawn().
class Client : public zap_client, public std::enable_shared_from_this<Client>, Immovable {
 public:
  using UseConnection = std::function<Task<>(const ConnectionPtr&)>;

  // Makes the application's handle, which free() gives up. It does not connect yet.
  static Client& make(std::vector<Address> addresses, const zap_client_options& options);
  Client(std::vector<Address> addresses, const zap_client_options& options);
  struct InChild {};
  Client(const Client& inherited, InChild);

  // A member client. `member` is as in Challenge. It waits at most `patience` for an answer.
  Client(const Client& parent, std::string member, std::vector<Address> addresses,
         std::chrono::milliseconds patience);
  void free();

  // Throws Failure in a callback that the wait would hold up.
  template <typename T>
  T block_on(Task<T> task) const {
    check_own_process();
    return CallerExecutor(group(), settings_.poll).run(std::move(task));
  }

  // A child process must take none of the locks of a client that it has inherited, or of that
  // client's handles: a thread of the parent may have held one at the fork.
  [[nodiscard]] bool is_inherited() const { return fork_guard_.inherited(); }
  void check_own_process() const;

  // In a child, such a client stands for a *successor*, which has the same settings and a session
  // of its own. here() returns the client for this process, and makes it if need be, or throws
  // Failure.
  Client& here() { return is_inherited() ? successor() : *this; }
  Client& newest();  // the last successor that has been made, or this client

  // Whether block_on() would run a task.
  [[nodiscard]] bool may_block() const { return !is_inherited() && !IoThread::inside(group()); }

  // Throws Failure if the task cannot start. The task must keep alive whatever it uses.
  void spawn(Task<> task);

  // Returns the connection. If that is down, it tries each address once, unless such a round has
  // already failed after the time `since`.
  Task<ConnectionPtr> connection(Time since = kNever);

  // Repeats `use` on new connections, with growing pauses, for as long as it throws ConnectionLost
  // and the timeout allows. If `use` is interrupted, the daemon may grant what nobody takes. The
  // connection then ends, as the next login undoes that, unless `use` is `harmless`.
  Task<> with_connection(const UseConnection& use, bool harmless = false);

  // One try of that.
  Task<> use_connection(const UseConnection& use, bool harmless, Time since = kNever);
  [[nodiscard]] bool is_connected();

  // Makes a call that may safely be repeated.
  Task<std::string> call(Method method, std::string request);

  // Whether a failure is to be reported at once: the timeout is spent, and no other address is
  // left. A lead is cut before its timeout if another rail answers.
  [[nodiscard]] bool is_final(const Failure& failure) const;

  // Connects a side rail, on the thread of its `number`.
  Task<ConnectionPtr> dial_side_rail(Dial& dial, std::size_t number, Login::Terms terms);

  // The wait ends early if the client is freed.
  Event::Wait pause_until(Time time) { return freed_.wait(time); }
  [[nodiscard]] bool is_freed() const { return freed_.is_set(); }
  void check_not_freed() const;
  void report_notice(const std::string& text) const { login_.report_notice(text); }

  [[nodiscard]] std::chrono::milliseconds timeout() const { return settings_.handshake_timeout; }
  [[nodiscard]] Group* group() const { return group_.get(); }
  [[nodiscard]] const std::string& address() const { return addresses_[current_].text; }
  [[nodiscard]] std::uint64_t epoch() const { return epoch_; }         // of the daemon there
  [[nodiscard]] const std::string& member() const { return member_; }  // of a member client
  [[nodiscard]] Members& members() { return members_; }
  [[nodiscard]] ExpiryGuard& expiry_guard() { return expiry_guard_; }
  [[nodiscard]] Follower& follower() { return follower_; }
  [[nodiscard]] Holdings& holdings() { return holdings_; }
  [[nodiscard]] Rails& rails() { return rails_[current_]; }  // of that address
  [[nodiscard]] BounceBuffers& bounce_buffers() { return bounce_buffers_; }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // One round of tries at the addresses. Whoever needs a connection meanwhile shares its result.
  struct Round;

  [[gnu::noinline]] Client& successor();
  Task<ConnectionPtr> reconnect(ConnectionPtr old, Round& round);
  Task<ConnectionPtr> await_listener(Round& round);
  Task<ConnectionPtr> try_addresses(std::size_t first, Round& round);
  Task<ConnectionPtr> try_address_twice(Rails& rails, Round& round);
  Task<ConnectionPtr> try_address(Rails& rails, Round& round);
  Task<ConnectionPtr> try_rail(Rails& rails, RailPtr rail, std::chrono::milliseconds patience,
                               Round& round);
  Task<ConnectionPtr> try_member(Round& round);
  void watch(Connection& connection);
  void end_round(Round& round) noexcept;

  const std::vector<Address> addresses_;
  const zap_client_options options_;  // its pointers to text are not kept valid
  const std::shared_ptr<Group> group_;
  const Settings settings_;
  const std::string member_;
  const ForkGuard fork_guard_;
  Login login_;
  std::deque<Rails> rails_;               // of each address
  std::atomic<std::size_t> current_ = 0;  // the index of the address that last answered
  std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<bool> is_gone_ = false;  // the daemon has refused connections for a whole timeout
  std::shared_ptr<Client> handle_;
  Follower follower_{*this};
  Holdings holdings_;
  Members members_{*this};
  ExpiryGuard expiry_guard_{*this};
  BounceBuffers bounce_buffers_;
  Event freed_;
  std::atomic<bool> given_up_ = false;  // as freed_, which a child must not touch
  std::atomic<Client*> successor_ = nullptr;
  std::shared_ptr<Client> successor_share_;  // set under process_mutex()
  bool loss_reported_ = false;               // only the round under way uses these two
  std::size_t first_to_try_ = 0;             // of a member client's addresses

  std::mutex mutex_;
  ConnectionPtr connection_;      // the last one that logged in
  std::shared_ptr<Round> round_;  // the one under way, or else the last
  LoopExecutor::Handle background_;
};

}  // namespace libzap::region
