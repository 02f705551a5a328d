#pragma once

#include <zap/transport.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "libzap/core/base/address.hpp"
#include "libzap/core/endpoint/overlay.hpp"
#include "libzap/core/endpoint/watchdog.hpp"
#include "libzap/core/loop/group.hpp"
#include "libzap/core/plugin/link.hpp"
#include "libzap/core/plugin/transport.hpp"

struct zap_ep {};

namespace libzap {

// The life cycle of a listener or a connection, for every transport.
//
// The application's calls leave requests under mutex_ and queue the endpoint on its thread.
// That thread's run() passes them to the link and delivers the link's events. The link's lock is
// taken before mutex_, and neither is held across a callback.
class Endpoint : public zap_ep, Immovable {
 public:
  struct Names {
    SocketAddress local;
    SocketAddress remote;
  };

  // Where and how to connect.
  struct Dial {
    std::vector<SocketAddress> candidates;  // still to try, in order
    std::string host;                       // what they were looked up from, if anything
    std::vector<unsigned char> data;
    int pool = -1;
    bool blocking = false;
    std::optional<Failure> failure{};  // the most telling one so far
  };

  Endpoint(Transport& transport, zap_cb_fn_t callback, const Settings& settings,
           std::shared_ptr<Group> group);

  // As zap_group_new_ep(). Unless given, its settings are those of the group or the environment.
  static Endpoint& make(Transport& transport, zap_cb_fn_t callback, Group* group,
                        const std::optional<Settings>& settings = std::nullopt);
  static Settings settings_in(const Group* group);

  // endpoint.cpp. *Users* are the application's references; *holds* only keep this object.
  void add_user();
  void drop_user();
  void hold() { holds_.fetch_add(1, std::memory_order_relaxed); }
  void release();
  void check_own_process() const;

  [[nodiscard]] const zap_transport& plugin() const { return transport_.plugin(); }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Address* address() const { return address_.get(); }
  [[nodiscard]] zap_ep_state_t state() const { return state_; }
  [[nodiscard]] Group* group() const { return group_.get(); }
  [[nodiscard]] IoThread* thread() const { return thread_; }
  [[nodiscard]] std::uint64_t outstanding() const { return outstanding_; }
  [[nodiscard]] std::uint64_t queued_bytes() const { return queued_bytes_; }
  [[nodiscard]] Names names() const;
  void set_names(const SocketAddress& local, const SocketAddress& remote);
  [[nodiscard]] std::string text_of(const SocketAddress& address) const;
  [[nodiscard]] std::string text_of(SocketAddress Names::* end) const;
  [[nodiscard]] const char* host() const;
  [[nodiscard]] const char* identity() const;
  void set_identity(const char* identity);

  std::atomic<void*> context = nullptr;

  // endpoint_open.cpp. `address` is null where the caller gave a sockaddr.
  void listen(const Address* address, const std::vector<SocketAddress>& candidates);
  void connect(const Address* address, Dial dial);
  void admit_peer(const std::function<zap_err_t(zap_link_t, void**)>& begin);
  void accept(zap_cb_fn_t callback, Bytes data, int pool);
  void reject(Bytes data);

  // endpoint_submit.cpp
  void send(Bytes message, void* user_context);
  void send_mapped(Map& map, Bytes message, void* user_context);
  void share(Map& map, Bytes message);
  void transfer(zap_op_kind kind, Map& local, const void* local_at, const Map& remote,
                const void* remote_at, std::size_t length, void* user_context);
  void atomic(const Map& remote, const void* word, const zap_atomic& terms, void* user_context);
  void register_map(Map& local, zap_op_kind kind);
  Mapping attach(const Map& remote);  // empty where the transport cannot

  // An overlay is set before a listen, connect or accept, and a connection's is dropped after the
  // terminal event. What it sends has no completion, and it reads a whole local map's worth.
  void set_overlay(std::shared_ptr<Overlay> overlay);
  [[nodiscard]] Overlay* overlay() const { return overlay_.get(); }  // for its callbacks
  void overlay_send(Bytes head, Bytes body, Map* shared);
  void overlay_read(Map& local, const Map& remote, void* overlay_context);
  void request_run() { schedule(Lock(mutex_)); }

  // endpoint_close.cpp
  enum class Closing : std::uint8_t { kNone, kDrain, kAbort, kOverflow };
  void close(Closing how);

  // endpoint_run.cpp: for its thread's loop alone.
  void on_ready(const Watch& watch, unsigned events);
  void on_alarm(Time now);
  void poll(bool cooling);
  void run(IoThread& thread) noexcept;

 private:
  enum class Phase : std::uint8_t {
    kIdle,
    kListening,
    kArriving,   // a peer that has not yet made its request; the application knows nothing of it
    kUndecided,  // CONNECT_REQUEST is out, and the link is in no thread's loop
    kAnswering,  // inside zap_accept() or zap_reject()
    kRefusing,   // rejected or dropped undecided; it ends without an event
    kHandshake,
    kOpen,
  };

  using Lock = std::unique_lock<QuickMutex>;

  // For a call that goes on after it has let the callback run, which may free the endpoint.
  struct Held : Immovable {
    explicit Held(Endpoint& held) : endpoint(held) { endpoint.hold(); }
    ~Held() { endpoint.release(); }
    Endpoint& endpoint;
  };

  [[gnu::noinline]] ~Endpoint();
  void schedule(Lock lock);
  [[nodiscard]] std::string peer_text() const;

  void claim(const Address* address, zap_ep_state_t state);
  void unclaim();
  IoThread& choose_thread(int pool);
  void launch(IoThread& thread, Phase phase);
  void dial_next();
  bool redial();
  void await_connection();
  void begin_answer();
  [[gnu::noinline]] bool raise_request(IoThread& thread);

  void check_connected() const;
  void check_message(Bytes message, zap_err_t too_long) const;
  void check_remote(const Map& remote, const void* at, std::size_t length, unsigned rights) const;
  void submit(ItemPtr op, Map* local);

  void drain_from_outside();
  void apply_requests(bool running);
  [[gnu::noinline]] void finish(IoThread& thread);
  [[nodiscard]] std::string explain(const Link::Ending& ending) const;

  [[nodiscard]] Watchdog::Status waiting_for() const;
  void time_out(Watchdog::Wait wait);
  [[gnu::noinline]] bool await_request();
  void deliver_arrivals();
  void deliver(ItemChain events);
  bool prepare(const Item& item);
  void call_back(Item& item, Overlay* overlay);
  void report_outstanding(IoThread& thread, std::uint64_t count);

  Transport& transport_;
  const Settings settings_;
  const std::shared_ptr<Group> group_;
  const ForkGuard fork_guard_;
  std::atomic<std::uint32_t> users_ = 1;
  std::atomic<std::uint32_t> holds_ = 1;  // the users share one, and a started link has another
  std::atomic<zap_ep_state_t> state_ = ZAP_EP_INIT;
  std::atomic<IoThread*> thread_ = nullptr;  // as the application sees it
  std::atomic<zap_cb_fn_t> callback_;
  std::atomic<std::uint64_t> queued_bytes_ = 0;
  std::atomic<std::uint64_t> outstanding_ = 0;

  // Set before it is first scheduled. Only redial() replaces the link, before CONNECTED.
  std::shared_ptr<const Address> address_;
  std::unique_ptr<Link> link_;
  std::unique_ptr<Dial> dial_;
  std::shared_ptr<Overlay> overlay_;
  std::atomic<bool> overlaid_ = false;  // for good
  Endpoint* listener_ = nullptr;        // held until the request is raised
  bool active_ = false;

  mutable QuickMutex mutex_;  // guards this group; the atomics in it may also be read without
  std::atomic<Phase> phase_ = Phase::kIdle;
  std::atomic<Closing> closing_ = Closing::kNone;
  IoThread* runner_ = nullptr;  // thread_, or the listener's thread until an accept
  bool scheduled_ = false;
  ItemChain inbox_;
  Names names_;
  std::string identity_;
  std::string epitaph_;  // why it ended

  // Its thread's own.
  LoopEntry seat_{*this};
  Watchdog watchdog_{settings_};
  bool finished_ = false;
};

inline Endpoint& endpoint_of(zap_ep_t ep) { return *static_cast<Endpoint*>(ep); }

}  // namespace libzap
