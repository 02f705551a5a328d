#pragma once

#include "libzap/core/endpoint/caller_polling.hpp"
#include "libzap/core/endpoint/dialer.hpp"
#include "libzap/core/endpoint/link_runner.hpp"
#include "libzap/core/endpoint/watchdog.hpp"
#include "support/async/event.hpp"

namespace libzap {

// The part of an endpoint that is connected to a peer, from the handshake to the terminal event.
//
// The application's calls, on any thread, leave operations and requests under mutex_. The
// connection's thread passes them to the link in run(), and delivers the link's events.
class Connection final : public LinkRunner {
 public:
  enum class Closing : std::uint8_t { kNone, kDrain, kAbort, kOverflow };

  explicit Connection(EndpointBase& endpoint) : LinkRunner(endpoint), endpoint_(endpoint) {}

  // Starts the active side. After a failure it may be repeated.
  void connect(std::unique_ptr<Dialer> dialer, int pool);
  void wait_until_open();

  // Starts the passive side, which has already joined the group, by delivering CONNECT_REQUEST on
  // the listener's thread. `overlay` is the listener's.
  void raise_request(std::unique_ptr<Link> link, Item& request, Overlay* overlay,
                     IoThread& thread) noexcept;
  [[nodiscard]] bool awaits_answer() const { return phase_ == Phase::kAwaitingAnswer; }
  void accept(zap_cb_fn_t callback, Bytes data, int pool);

  // Throws Failure if no request awaits an answer. Otherwise the connection ends, and the status
  // says whether the peer is told why.
  zap_err_t reject(Bytes data);

  // Queues an operation. `local` is the map that it uses, or null.
  void submit(ItemPtr op, Map* local);
  void submit_batch(ItemChain& ops, Map& local);  // takes all of the operations, or none
  void admit(Item& op) { link_->admit(op); }
  Mapping map_directly(const Map& remote);   // empty where the transport cannot
  Mapping map_privately(const Map& remote);  // the same, but copy-on-write
  void find_view(const Map& remote, ViewReference& reference);
  void request_turn() { schedule(); }

  // A blocking call that may poll marks its operations with `caller_polls`, and must then call
  // poll_until() or stop_polling(), which send them. The first returns once `done` is set, or
  // leaves the rest to the I/O thread. `take` gets successful completions of such operations, under
  // the link's lock, and returns false to leave one to the I/O thread. No callback of the
  // application's runs.
  using TakeCompletion = bool (*)(const zap_event& event) noexcept;
  bool may_poll() { return endpoint_.settings().callers_poll && polling_.is_due(); }
  void poll_until(const Event& done, TakeCompletion take) noexcept;
  void send_from_this_thread(TakeCompletion take) noexcept;  // ahead of poll_until()
  void stop_polling() {
    polling_.end_loan();
    schedule();
  }

  void close(Closing how);
  void abort() override { close(Closing::kAbort); }

  [[nodiscard]] bool has_opened() const { return phase_ == Phase::kOpen; }
  [[nodiscard]] std::uint64_t outstanding() const { return outstanding_; }

  // How many operations the plugin has been given, and how many of those it has completed.
  std::pair<std::uint64_t, std::uint64_t> count_operations();
  [[nodiscard]] std::uint64_t queued_bytes() const { return queued_bytes_; }

  // By these, another thread can tell a silent peer from a connection that has had no turn.
  struct Pulse {
    std::uint64_t signs_of_life = 0;
    std::uint64_t turns = 0;
    std::uint64_t outstanding = 0;
  };
  Pulse pulse();
  [[nodiscard]] zap_link_t link() const { return link_.get(); }

 private:
  enum class Phase : std::uint8_t {
    kIdle,
    kAwaitingAnswer,  // CONNECT_REQUEST is out, and the link is in no thread's loop
    kAnswering,       // inside zap_accept() or zap_reject()
    kRejected,        // or closed without an answer; the connection ends without an event
    kHandshake,
    kOpen,
  };

  [[nodiscard]] IoThread& choose_thread(int pool) const;
  void begin_answer();
  bool redial();
  void announce_inbox(Lock lock);
  void drain_on_this_thread();
  bool poll_once(TakeCompletion take);

  void run(IoThread& thread) noexcept override;
  void on_alarm(Time now) override;
  void poll(bool cooling) override;
  [[nodiscard]] bool is_live() const;
  [[nodiscard]] Watchdog::Status waiting_for() const;
  void apply_requests(bool in_turn);
  void deliver_input(std::unique_lock<Link>& lock);
  void deliver(ItemChain events);
  bool note_event(const Item& item);
  void report_outstanding(IoThread& thread, std::uint64_t count);
  [[gnu::noinline]] void finish(IoThread& thread);
  [[nodiscard]] std::string explain(const std::string& cause) const;
  void deliver_terminal_event(bool failed);

  EndpointBase& endpoint_;
  std::atomic<std::uint64_t> queued_bytes_ = 0;
  std::atomic<std::uint64_t> outstanding_ = 0;
  CallerPolling polling_;
  std::uint64_t turns_ = 0;  // under the link's lock

  // These change under mutex_, as the endpoint's state does. The atomics may be read without it.
  std::atomic<Phase> phase_ = Phase::kIdle;
  std::atomic<Closing> closing_ = Closing::kNone;
  ItemChain inbox_;

  // Only the connection's thread uses these.
  std::unique_ptr<Dialer> dialer_;
  Watchdog watchdog_{endpoint_.settings()};
  bool finished_ = false;
};

}  // namespace libzap
