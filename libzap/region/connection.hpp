#pragma once

#include <map>

#include "libzap/rpc/connection.hpp"
#include "protocol/protocol.hpp"
#include "support/async/event.hpp"

namespace libzap::region {

// A failure of the connection, which a new connection might not have.
class ConnectionLost : public Failure {
 public:
  using Failure::Failure;
};

// The daemon has not carried out the call, and asks for it on a new connection.
class CallDeferred : public ConnectionLost {
 public:
  explicit CallDeferred(const ConnectionLost& lost) : ConnectionLost(lost) {}
};

// The daemon speaks another version of the protocol.
class OtherRelease : public Failure {
 public:
  using Failure::Failure;
};

// Gets the completion events of an operation that was posted with this object as its context.
class EventHandler {
 public:
  virtual void on_event(const zap_event& event) noexcept = 0;

  // The same on the thread of a blocking call. It returns false to leave the event to on_event().
  virtual bool on_polled_event(const zap_event& event) noexcept = 0;

 protected:
  ~EventHandler() = default;
};

// The daemon's answer to an open.
struct Opened {
  Description description;
  MapReference map;
};

// One connection to a daemon, which keeps itself alive until it has ended. Any thread may use it.
// A call throws ConnectionLost if the connection fails, and a plain Failure if the daemon refuses.
class Connection : Immovable {
 public:
  // A slow call waits for as long as the daemon answers pings. A quick one has the timeout.
  enum class Pace : std::uint8_t { kQuick, kSlow };

  struct PendingCall;
  using CallPtr = std::shared_ptr<PendingCall>;

  // The settings' timeout for a handshake is also the timeout of the calls.
  static std::shared_ptr<Connection> connect(const Address& address,
                                             std::vector<SocketAddress> candidates, Group* group,
                                             const Settings& settings);
  Connection(const Address& address, std::chrono::milliseconds timeout)
      : address_(address.text), timeout_(timeout) {}

  // What a login has settled. The nonces of the Hello and the Challenge name the connection.
  struct Greeting {
    std::string ours;
    std::string theirs;
    std::string lead;  // of a side rail: the lead's `ours`
    std::uint64_t epoch = 0;
    std::string member{};  // these two are as in Challenge
    std::uint64_t lease_ms = 0;
  };

  // These are for a login, before any other thread has the connection.
  Task<> await_handshake(std::chrono::milliseconds limit);
  void set_greeting(Greeting greeting) { greeting_ = std::move(greeting); }

  [[nodiscard]] const Greeting& greeting() const { return greeting_; }
  [[nodiscard]] bool is_side_rail() const { return !greeting_.lead.empty(); }
  [[nodiscard]] bool follows(const Connection& lead) const {
    return greeting_.lead == lead.greeting_.ours;
  }

  // Ends a side rail, and waits until no write that was sent on it can land any more.
  Task<> fence(Connection& side);

  // `extra` lengthens the timeout of a quick call.
  Task<std::string> call(Method method, std::string_view request, Pace pace = Pace::kQuick,
                         std::chrono::milliseconds extra = {});
  Task<std::string> call_within(std::chrono::milliseconds limit, Method method,
                                std::string_view request) {
    return call(method, request, Pace::kQuick, limit - timeout_);
  }
  Task<Opened> open(OpenRequest request);  // which gets its ticket here

  // Sends a call that nobody waits for. It returns whether `answered` is to be called.
  bool call_async(Method method, std::string_view request,
                  std::function<void()> answered = {}) noexcept;

  // Shares the two maps and sends the request, whose reply finish() then waits for.
  CallPtr start_publish(Map& control_block, Map& buffer, const PublishRequest& request);
  Task<std::string> finish(CallPtr call, Pace pace, std::chrono::milliseconds extra = {});

  // Sets the callback for when an opened region may be in new memory. It runs at the daemon's
  // notice of a move, and at the end of the connection.
  void when_changed(std::function<void()> callback);

  // Adds a callback for the end, or returns false if the connection has already ended.
  bool when_ended(const void* owner, std::function<void()> callback);
  void forget(const void* owner);

  // For the watch over rails, which sleeps while the connection is not in use. stirred() is set by
  // the first note_use() after each take_use(), and at the end.
  void note_use() {
    if (!is_used_.load(std::memory_order_relaxed)) [[unlikely]] {
      stir();
    }
  }
  bool take_use() { return is_used_.exchange(false); }
  [[nodiscard]] bool is_used() const { return is_used_; }
  [[nodiscard]] bool has_awaited_call() const { return awaited_calls_ > 0; }
  Event& stirred() { return stirred_; }
  [[nodiscard]] bool has_publication() const { return publications_ > 0; }
  void count_publication(int change) {
    publications_ += change;
    stirred_.set();
  }

  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] Endpoint& endpoint() const { return rpc_->endpoint(); }
  [[nodiscard]] bool is_up() const { return endpoint().state == ZAP_EP_CONNECTED; }
  [[nodiscard]] bool is_direct() const { return direct_; }
  [[nodiscard]] bool registers() const { return registers_; }  // its local maps, with an adapter
  [[nodiscard]] bool is_asked_to_return() const { return is_asked_to_return_; }

  // As in the core's Connection.
  void poll_until(const Event& done) const {
    endpoint().connection().poll_until(done, on_polled_event);
  }
  void send_from_this_thread() const {
    endpoint().connection().send_from_this_thread(on_polled_event);
  }

  // Where the read that confirms a write can land. It is null if the transport needs no such read.
  [[nodiscard]] Map* sink() const { return sink_ ? &sink_->map() : nullptr; }

  // Aborts the connection. The wait ends after its last callback, and cause() then says why.
  Event::Wait close();
  void give_up(const ConnectionLost& cause);  // the same, with that cause and no wait
  Event::Wait await_end() { return ended_.wait(); }
  [[nodiscard]] ConnectionLost cause();
  void prefer_own_cause(std::string& cause) noexcept;  // that of give_up(), if it has been called

  // The blocking form of close(), which needs no memory. In a callback it does not wait.
  void close_and_wait();

 private:
  static void on_event(zap_ep_t ep, zap_event_t event);
  static bool on_polled_event(const zap_event& event) noexcept {
    return static_cast<EventHandler*>(event.context)->on_polled_event(event);
  }
  static void on_moved(zap_rpc_request_t request, const void* data, std::size_t length, void* self);
  static void on_asked_to_return(zap_rpc_request_t request, const void* data, std::size_t length,
                                 void* self);
  void on_share(const zap_event& event);
  [[gnu::noinline]] void stir() noexcept;
  void on_change() noexcept;
  void on_end() noexcept;
  CallPtr start(Method method, std::string_view request, std::function<void()> answered = {});
  Task<> await_in_time(CallPtr call, std::chrono::milliseconds limit);
  Task<> await_end_by_daemon();
  Task<> time_out(std::chrono::milliseconds limit);
  Task<std::string> take_reply(CallPtr call);
  MapReference take_share(std::uint64_t ticket);

  const std::string address_;
  const std::chrono::milliseconds timeout_;
  std::shared_ptr<rpc::Connection> rpc_;
  bool direct_ = false;
  bool registers_ = false;
  std::atomic<bool> is_asked_to_return_ = false;
  std::unique_ptr<MappedBuffer> sink_;
  std::shared_ptr<Connection> self_;
  Event handshake_over_;
  Event ended_;
  Greeting greeting_;
  std::atomic<bool> is_used_ = false;
  std::atomic<std::size_t> awaited_calls_ = 0;
  Event stirred_;
  std::atomic<int> publications_ = 0;

  std::mutex mutex_;
  std::uint64_t last_ticket_ = 0;
  std::map<std::uint64_t, MapReference> awaited_shares_;  // by ticket
  std::map<const void*, std::function<void()>> end_callbacks_;
  std::function<void()> change_callback_;
  std::optional<ConnectionLost> own_cause_;
  bool ending_ = false;
};

using ConnectionPtr = std::shared_ptr<Connection>;

}  // namespace libzap::region
