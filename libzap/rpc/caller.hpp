#pragma once

#include <zap/rpc.h>

#include <vector>

#include "libzap/core/loop/signal.hpp"
#include "libzap/rpc/channel.hpp"
#include "support/pool.hpp"

struct zap_rpc_future {};

namespace libzap::rpc {

class Caller;

// Until it has ended, its channel's lock guards it.
struct Call : zap_rpc_future, Immovable {
  std::shared_ptr<Caller> caller;        // keeps the whole connection
  std::atomic<unsigned> references = 0;  // the application's, and one until it has ended
  Call* next = nullptr;

  std::uint32_t method = 0;
  std::chrono::milliseconds timeout{};
  Time deadline;
  std::size_t charge = 0;    // its part of the bytes that wait for a slot
  bool has_outcome = false;  // `result` is settled, and waits for the thread to end the call

  // The request while it waits for a slot, and in the end the reply.
  Buffer small;
  std::unique_ptr<MappedBuffer> large;

  std::atomic<bool> ended = false;
  zap_rpc_result result{};
  std::string error;
  Signal signal;
  zap_rpc_done_fn_t done = nullptr;
  void* done_context = nullptr;

  // A stream's, which is told after the callback.
  void (*hand_to_stream)(Call& call) = nullptr;
  void* stream = nullptr;
  void* stream_context = nullptr;
  Call* next_in_stream = nullptr;
};

// The calling half of a connection. Only the endpoint's thread ends a call.
//
// A call that has been sent holds a *slot* of the peer's window until the peer answers, even after
// it has ended. So a late reply meets its own slot, and a slow peer is never sent more than its
// window: the rest wait here, where they can time out without a trace.
class Caller : Immovable {
 public:
  Caller(Channel& channel, Overlay& overlay, std::size_t window, bool queues)
      : channel_(channel), overlay_(overlay), window_(window), queues_(queues), pool_(window + 1) {}

  // From any thread. `self` is this, with a share in its connection.
  Call& start(std::shared_ptr<Caller> self, std::uint32_t method, Bytes payload,
              std::chrono::milliseconds timeout);
  static bool then(Call& call, zap_rpc_done_fn_t done, void* context);
  static bool add_to_stream(Call& call, void (*hand_over)(Call&), void* stream,
                            void* context);  // as then()
  static bool cancel(Call& call);
  static bool wait(Call& call, int timeout_ms);
  static void release(Call& call);
  [[nodiscard]] Endpoint& endpoint() const { return channel_.endpoint(); }

  // From the endpoint's thread. A peer's fault is thrown.
  void on_open(std::size_t peers_window);
  void on_answer(const Header& header, Bytes payload, MapReference remote);
  void on_fetched();
  void on_alarm(Time now);
  void on_end();

 private:
  using Calls = Chain<Call, &Call::next>;

  struct Slot {
    enum class State : std::uint8_t { kFree, kAsked, kFetching };
    State state = State::kFree;
    std::uint32_t serial = 0;
    Call* call = nullptr;                  // null once it has ended
    std::unique_ptr<MappedBuffer> buffer;  // the request, and then the reply
  };

  void check_room(Bytes payload, bool large) const;
  void expire_if_due(Call& call, Time now, bool sent) const noexcept;
  [[gnu::noinline]] void queue_call(Call& call);
  void make_free_slot();
  void send_waiting() noexcept;
  [[nodiscard]] bool has_free_slot() const {
    return !free_.empty() || slots_.size() < peers_window_;
  }
  void send(Call& call, Bytes payload) noexcept;
  [[gnu::noinline]] bool fetch(std::uint16_t index, const MapReference& remote);
  void free_slot(std::uint16_t index, bool release, Channel::Lock lock);
  void watch(Time deadline);
  [[gnu::noinline]] static void set_outcome(Call& call, zap_rpc_outcome outcome, std::int32_t code,
                                            std::string_view error) noexcept;
  [[gnu::noinline]] void end_early(Call& call, zap_rpc_outcome outcome, std::int32_t code,
                                   std::string_view error);
  void end(Call& call, Calls& ended);
  template <typename IsOver>
  Calls end_calls_if(const IsOver& is_over);
  static void run_callbacks(Calls ended, Channel::Lock lock);

  Channel& channel_;
  Overlay& overlay_;
  const std::size_t window_;
  const bool queues_;
  std::size_t peers_window_ = 0;  // until it is connected
  std::size_t in_flight_ = 0;
  std::size_t buffer_bytes_ = 0;   // of requests
  std::size_t waiting_bytes_ = 0;  // of the smaller ones that have no slot yet
  Pool<Call> pool_;
  Calls waiting_;
  std::vector<Slot> slots_;
  std::vector<std::uint16_t> free_;
  std::vector<std::uint16_t> fetching_;  // reads complete in order
};

}  // namespace libzap::rpc
