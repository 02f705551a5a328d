// Endpoints whose events a test can wait for. A wait that passes its deadline throws.
#pragma once

#include <zap/ext.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "support/immovable.hpp"

namespace libzap::test {

// Far above what anything takes, even under emulation.
constexpr std::chrono::seconds kPatience{60};

void wait_for(const std::function<bool()>& condition, const std::string& what,
              std::chrono::seconds patience = kPatience);

// Throws zap_last_error(), unless `status` is OK.
void must(zap_err_t status);

// Whether the RDMA device under test is an iWARP one.
bool on_iwarp();
constexpr const char* kNoIwarp = "ZAP_TEST_RDMA_HOST names no iWARP device's address";

struct Event {
  zap_event_type_t type{};
  zap_err_t status{};
  std::string data;
  void* context = nullptr;
  std::shared_ptr<struct zap_map> map;
  std::string error;  // zap_last_error(), in the callback
};

bool is_terminal(zap_event_type_t type);

class Peer : Immovable {
 public:
  using Hook = std::function<void(zap_ep_t ep, const zap_event& event)>;

  explicit Peer(const std::string& transport);
  explicit Peer(zap_ep_t requested);
  ~Peer();  // ends the connection, and waits for that

  [[nodiscard]] zap_ep_t ep() const { return ep_; }
  zap_ep_t release() { return std::exchange(ep_, nullptr); }

  // Runs in each later callback, before the event is queued.
  void on_event(Hook hook);

  zap_err_t connect(const std::string& address, const std::string& data = "");
  zap_err_t accept(std::string data = "", int pool = -1);
  zap_err_t reject(std::string data = "");
  zap_err_t send(std::string message, void* context = nullptr) const;

  // For a call that was made on ep() directly, and that will end in a terminal event.
  void expect_terminal_event();

  Event next();
  Event next(zap_event_type_t type);  // which must be the next one
  Event skip_to(zap_event_type_t type);
  std::size_t waiting();

  static void callback(zap_ep_t ep, zap_event_t event);

 private:
  zap_err_t started(const std::function<zap_err_t()>& start);

  zap_ep_t ep_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Event> events_;
  std::shared_ptr<Hook> hook_;
  bool live_ = false;
};

class Listener : Immovable {
 public:
  struct Request {
    std::unique_ptr<Peer> peer;
    std::string data;
  };

  explicit Listener(const std::string& address);
  ~Listener();

  [[nodiscard]] zap_ep_t ep() const { return ep_; }
  [[nodiscard]] std::string address() const { return zap_ep_local_addr(ep_); }
  [[nodiscard]] std::uint16_t port() const;

  // Runs inside CONNECT_REQUEST.
  void on_request(Peer::Hook hook);
  Request next();

 private:
  struct State;

  State& state_;
  zap_ep_t ep_;
};

// Two peers that have had their CONNECTED events.
struct Pair {
  Pair(Listener& listener, const std::string& address);
  Pair(std::unique_ptr<Peer> connecting, std::unique_ptr<Peer> accepted);
  explicit Pair(Listener& listener) : Pair(listener, listener.address()) {}

  std::unique_ptr<Peer> active;
  std::unique_ptr<Peer> passive;
};

}  // namespace libzap::test
