#include "test/harness/peer.hpp"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <list>
#include <thread>

#include "test/harness/environment.hpp"

namespace libzap::test {
namespace {

using Address = std::unique_ptr<zap_addr, void (*)(zap_addr_t)>;

Address parse(const std::string& text) {
  zap_addr_t address = nullptr;
  must(zap_addr_parse(&address, text.c_str()));
  return {address, zap_addr_free};
}

zap_ep_t new_endpoint(const std::string& transport, zap_cb_fn_t callback, void* context) {
  zap_t handle = zap_get(transport.c_str(), nullptr);
  zap_ep_t ep = handle == nullptr ? nullptr : zap_new(handle, callback);
  must(ep == nullptr ? ZAP_ERR_TRANSPORT : ZAP_ERR_OK);
  zap_set_ucontext(ep, context);
  return ep;
}

std::string data_of(const zap_event& event) { return {event.data, event.data + event.data_len}; }

}  // namespace

void wait_for(const std::function<bool()>& condition, const std::string& what,
              std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("gave up waiting for " + what);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void must(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw std::runtime_error(std::string(zap_err_str(status)) + ": " + zap_last_error());
  }
}

bool on_iwarp() {
  sockaddr_in host{AF_INET, 0, {}, {}};
  return inet_pton(AF_INET, host_for("rdma").c_str(), &host.sin_addr) == 1 &&
         zap_ep_link_type(Peer("rdma").ep(), reinterpret_cast<sockaddr*>(&host), sizeof host) ==
             ZAP_LINK_RDMA_IW;
}

bool is_terminal(zap_event_type_t type) {
  return type == ZAP_EVENT_DISCONNECTED || type == ZAP_EVENT_CONNECT_ERROR ||
         type == ZAP_EVENT_REJECTED;
}

Peer::Peer(const std::string& transport) : ep_(new_endpoint(transport, callback, this)) {}

Peer::Peer(zap_ep_t requested) : ep_(requested) { zap_set_ucontext(ep_, this); }

Peer::~Peer() {
  if (ep_ != nullptr) {
    zap_abort(ep_);
    std::unique_lock lock(mutex_);
    EXPECT_TRUE(changed_.wait_for(lock, kPatience, [&] { return !live_; })) << "no terminal event";
    zap_free(ep_);
  }
}

void Peer::callback(zap_ep_t ep, zap_event_t event) {
  Peer& peer = *static_cast<Peer*>(zap_get_ucontext(ep));
  Event record{event->type, event->status, data_of(*event), event->context, {}, zap_last_error()};
  if (event->map != nullptr) {
    record.map = {event->map, zap_unmap};
  }
  std::unique_lock lock(peer.mutex_);
  EXPECT_TRUE(peer.live_) << zap_event_str(event->type) << " after the end";
  if (auto hook = peer.hook_) {
    lock.unlock();
    (*hook)(ep, *event);
    lock.lock();
  }
  peer.live_ = !is_terminal(event->type);
  peer.events_.push_back(std::move(record));
  peer.changed_.notify_all();
}

void Peer::on_event(Hook hook) {
  const std::lock_guard lock(mutex_);
  hook_ = std::make_shared<Hook>(std::move(hook));
}

void Peer::expect_terminal_event() {
  const std::lock_guard lock(mutex_);
  live_ = true;
}

zap_err_t Peer::started(const std::function<zap_err_t()>& start) {
  const std::lock_guard lock(mutex_);  // as LDMS holds its own, so no call may wait for a callback
  const zap_err_t status = start();
  live_ = live_ || status == ZAP_ERR_OK;
  return status;
}

zap_err_t Peer::connect(const std::string& address, const std::string& data) {
  return started(
      [&] { return zap_connect_addr(ep_, parse(address).get(), data.data(), data.size()); });
}

zap_err_t Peer::accept(std::string data, int pool) {
  return started([&] { return zap_accept2(ep_, callback, data.data(), data.size(), pool); });
}

zap_err_t Peer::reject(std::string data) { return zap_reject(release(), data.data(), data.size()); }

zap_err_t Peer::send(std::string message, void* context) const {
  return zap_send2(ep_, message.data(), message.size(), context);
}

Event Peer::next() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kPatience, [&] { return !events_.empty(); })) {
    throw std::runtime_error("gave up waiting for an event");
  }
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Event Peer::next(zap_event_type_t type) {
  Event event = next();
  if (event.type != type) {
    throw std::runtime_error(std::string("expected ") + zap_event_str(type) + ", got " +
                             zap_event_str(event.type) + " (" + event.error + ")");
  }
  return event;
}

Event Peer::skip_to(zap_event_type_t type) {
  Event event = next();
  while (event.type != type && !is_terminal(event.type)) {
    event = next();
  }
  if (event.type != type) {
    throw std::runtime_error(std::string("no ") + zap_event_str(type) + " before " + event.error);
  }
  return event;
}

std::size_t Peer::waiting() {
  const std::lock_guard lock(mutex_);
  return events_.size();
}

// Never destroyed: a request may be on its way to the callback while its listener is closed.
struct Listener::State {
  static State& make() {
    static auto* const all = new std::list<State>();
    return all->emplace_back();
  }

  static void callback(zap_ep_t ep, zap_event_t event) {
    State& state = *static_cast<State*>(zap_get_ucontext(ep));
    EXPECT_EQ(event->type, ZAP_EVENT_CONNECT_REQUEST);
    const std::lock_guard lock(state.mutex);
    if (state.closed) {
      zap_reject(ep, nullptr, 0);
      return;
    }
    if (state.hook) {
      state.hook(ep, *event);
    }
    state.requests.push_back({std::make_unique<Peer>(ep), data_of(*event)});
    state.changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Request> requests;
  Peer::Hook hook;
  bool closed = false;
};

Listener::Listener(const std::string& address)
    : state_(State::make()),
      ep_(new_endpoint(address.substr(0, address.find(':')), State::callback, &state_)) {
  if (const zap_err_t status = zap_listen_addr(ep_, parse(address).get()); status != ZAP_ERR_OK) {
    zap_free(ep_);
    must(status);
  }
}

Listener::~Listener() {
  zap_free(ep_);
  const std::lock_guard lock(state_.mutex);
  state_.closed = true;
  state_.requests.clear();
}

std::uint16_t Listener::port() const {
  return static_cast<std::uint16_t>(std::stoi(address().substr(address().rfind(':') + 1)));
}

void Listener::on_request(Peer::Hook hook) {
  const std::lock_guard lock(state_.mutex);
  state_.hook = std::move(hook);
}

Listener::Request Listener::next() {
  std::unique_lock lock(state_.mutex);
  if (!state_.changed.wait_for(lock, kPatience, [&] { return !state_.requests.empty(); })) {
    throw std::runtime_error("gave up waiting for a request");
  }
  Request request = std::move(state_.requests.front());
  state_.requests.pop_front();
  return request;
}

Pair::Pair(Listener& listener, const std::string& address)
    : active(std::make_unique<Peer>(address.substr(0, address.find(':')))) {
  must(active->connect(address));
  passive = listener.next().peer;
  must(passive->accept());
  active->next(ZAP_EVENT_CONNECTED);
  passive->next(ZAP_EVENT_CONNECTED);
}

Pair::Pair(std::unique_ptr<Peer> connecting, std::unique_ptr<Peer> accepted)
    : active(std::move(connecting)), passive(std::move(accepted)) {
  active->next(ZAP_EVENT_CONNECTED);
  passive->next(ZAP_EVENT_CONNECTED);
}

}  // namespace libzap::test
