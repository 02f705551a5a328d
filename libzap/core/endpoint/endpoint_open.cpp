// Listening, connecting, and answering a request.
#include <fmt/ranges.h>
#include <sys/un.h>

#include <algorithm>

#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {
namespace {

void check_fit(const Address& address, const zap_transport& plugin) {
  if (address.transport != plugin.name) {
    throw Failure(ZAP_ERR_PARAMETER, "the endpoint's transport is {}", plugin.name);
  }
  if (!address.path.empty() && (plugin.capabilities & ZAP_CAP_PATHS) == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "{} takes a host and a port, not a path", plugin.name);
  }
  std::vector<std::string_view> known;
  for (const char* const* name = plugin.options; name != nullptr && *name != nullptr; ++name) {
    known.emplace_back(*name);
  }
  for (const auto& option : address.options) {
    if (std::ranges::find(known, option.name) == known.end()) {
      throw Failure(ZAP_ERR_PARAMETER, "{} has no option '{}'; it takes {}{}", plugin.name,
                    option.name, fmt::join(known, ", "), known.empty() ? "none" : "");
    }
  }
}

// Of several addresses' failures, "not this family, from here" tells least, and then "nobody
// there".
int how_telling(zap_err_t status) {
  switch (status) {
    case ZAP_ERR_ADDRESS:
    case ZAP_ERR_ROUTE:
      return 0;
    case ZAP_ERR_CONNECT:
    case ZAP_ERR_HOST_UNREACHABLE:
    case ZAP_ERR_TIMEOUT:
      return 1;
    default:
      return 2;
  }
}

void keep_most_telling(std::optional<Failure>& kept, const Failure& failure) {
  if (!kept || how_telling(kept->status()) < std::max(how_telling(failure.status()), 1)) {
    kept = failure;
  }
}

// Calls `use(sockaddr, length)` for `place`, or for the address's path if it has one.
template <typename Use>
zap_err_t at(const Address* address, const SocketAddress& place, const Use& use) {
  if (address == nullptr || address->path.empty()) {
    return use(place.get(), place.size());
  }
  sockaddr_un path{AF_UNIX, {}};
  address->path.copy(path.sun_path, sizeof path.sun_path - 1);
  return use(reinterpret_cast<const sockaddr*>(&path), socklen_t{sizeof path});
}

}  // namespace

// Leaves INIT. Until launch() or unclaim(), the caller has the endpoint to itself.
void Endpoint::claim(const Address* address, zap_ep_state_t state) {
  check_own_process();
  std::shared_ptr<const Address> copy;
  if (address != nullptr) {
    check_fit(*address, plugin());
    copy = std::make_shared<Address>(*address);
  }
  if (zap_ep_state_t expected = ZAP_EP_INIT; !state_.compare_exchange_strong(expected, state)) {
    throw Failure(ZAP_ERR_BUSY, "an endpoint listens or connects only once; make a new one");
  }
  try {
    if (group_) {
      group_->add_member(*this);
    }
  } catch (...) {
    state_ = ZAP_EP_INIT;
    throw;
  }
  const std::lock_guard lock(mutex_);
  address_ = std::move(copy);
  active_ = state == ZAP_EP_CONNECTING;
}

void Endpoint::unclaim() {
  link_.reset();
  dial_.reset();
  if (group_) {
    group_->remove_member(*this);
  }
  const std::lock_guard lock(mutex_);
  address_.reset();
  names_ = {};
  closing_ = Closing::kNone;
  state_ = ZAP_EP_INIT;
}

IoThread& Endpoint::choose_thread(int pool) {
  return group_ ? group_->choose_thread()
                : transport_.pool_thread(pool, settings_.threads_per_pool);
}

void Endpoint::launch(IoThread& thread, Phase phase) {
  hold();  // finish() lets go
  Lock lock(mutex_);
  phase_ = phase;
  runner_ = &thread;
  schedule(std::move(lock));
}

void Endpoint::listen(const Address* address, const std::vector<SocketAddress>& candidates) {
  claim(address, ZAP_EP_LISTENING);
  try {
    for (const SocketAddress& place : candidates) {
      try {
        link_ = std::make_unique<Link>(*this, plugin());
        link_->start([&](zap_link_t link, void** self) {
          return at(address, place, [&](const sockaddr* where, socklen_t len) {
            return plugin().listen(link, where, len, self);
          });
        });
        break;
      } catch (const Failure& failure) {
        // Only an address that this host lacks is passed over: a port in use must be heard of.
        if (failure.status() != ZAP_ERR_ADDRESS || &place == &candidates.back()) {
          throw;
        }
      }
    }
    thread_ = group_ ? &group_->choose_thread() : &transport_.listener_thread();
  } catch (...) {
    unclaim();
    throw;
  }
  launch(*thread_, Phase::kListening);
}

void Endpoint::connect(const Address* address, Dial dial) {
  const bool blocking = dial.blocking;
  if (blocking && group_) {
    check_may_wait(group());
  }
  // A callback that blocks here cannot complete this connection, nor another that blocks.
  const IoThread::Blocked blocked(blocking ? IoThread::current() : nullptr);
  claim(address, ZAP_EP_CONNECTING);
  try {
    dial_ = std::make_unique<Dial>(std::move(dial));
    dial_next();
    thread_ = &choose_thread(dial_->pool);
  } catch (...) {
    unclaim();
    throw;
  }
  const Held held(*this);
  launch(*thread_, Phase::kHandshake);
  if (blocking) {
    await_connection();
  }
}

// Starts a link to the first of the remaining addresses that can be tried at all.
void Endpoint::dial_next() {
  while (!dial_->candidates.empty()) {
    const SocketAddress place = dial_->candidates.front();
    dial_->candidates.erase(dial_->candidates.begin());
    try {
      auto link = std::make_unique<Link>(*this, plugin());
      set_names({}, place);
      link->start([&](zap_link_t handle, void** self) {
        return at(address_.get(), place, [&](const sockaddr* where, socklen_t len) {
          return plugin().connect(handle, where, len, dial_->data.data(), dial_->data.size(), self);
        });
      });
      link_ = std::move(link);
      return;
    } catch (const Failure& failure) {
      keep_most_telling(dial_->failure, failure);
    }
  }
  throw Failure(dial_->failure.value_or(Failure(ZAP_ERR_ADDRESS, "there is no address to try")));
}

// After a failed attempt. If none is left, the link's ending becomes the most telling one.
bool Endpoint::redial() {
  Link::Ending& ending = link_->ending();
  if (!dial_ || ending.rejection || closing_ != Closing::kNone) {
    return false;
  }
  const auto next = [&] {
    keep_most_telling(dial_->failure, Failure(ending.status, "{}", ending.cause));
    dial_next();
  };
  return attempt(next, [&](zap_err_t status, const char* cause) {
           attempt([&] { ending = {status, cause, nullptr}; }, set_error);
           return ZAP_ERR_CONNECT;
         }) == ZAP_ERR_OK;
}

void Endpoint::await_connection() {
  if (group_ && group_->passive()) {
    group_->drive_until([&] { return state_ != ZAP_EP_CONNECTING; }, kNever);
  }
  state_.wait(ZAP_EP_CONNECTING);
  const std::lock_guard lock(mutex_);
  if (phase_ != Phase::kOpen) {
    throw Failure(ZAP_ERR_CONNECT, "{}", epitaph_);
  }
}

void Endpoint::admit_peer(const std::function<zap_err_t(zap_link_t, void**)>& begin) {
  auto* peer = new Endpoint(transport_, callback_, settings_, group_);
  try {
    hold();
    peer->listener_ = this;
    peer->address_ = address_;
    peer->state_ = ZAP_EP_ACCEPTING;
    peer->link_ = std::make_unique<Link>(*peer, plugin());
    if (group_) {
      group_->add_member(*peer);
    }
    peer->link_->start(begin);
  } catch (...) {
    if (group_) {
      group_->remove_member(*peer);
    }
    peer->release();
    throw;
  }
  peer->launch(*thread_, Phase::kArriving);
}

// Delivers CONNECT_REQUEST, if it has come. After that, this thread may not touch the endpoint.
bool Endpoint::raise_request(IoThread& thread) {
  ItemPtr request;
  {
    const std::lock_guard lock(*link_);
    if (listener_->state() != ZAP_EP_LISTENING || (callback_ == nullptr && !listener_->overlaid_)) {
      link_->end(ZAP_ERR_NOT_CONNECTED, "the listener has closed, or has no callback");
    }
    request.reset(link_->ended() ? nullptr : link_->take_events().pop());
    if (!request) {
      return false;
    }
    link_->detach();
  }
  thread.remove(seat_);
  context = listener_->context.load();
  const std::shared_ptr<Overlay> greeter = listener_->overlay_;
  std::exchange(listener_, nullptr)->release();
  phase_ = Phase::kUndecided;
  call_back(*request, greeter.get());

  // It has stayed scheduled, so an answer has not let another thread run it during that callback.
  Lock lock(mutex_);
  scheduled_ = false;
  if (phase_ == Phase::kHandshake || phase_ == Phase::kRefusing) {
    schedule(std::move(lock));
  }
  return true;
}

void Endpoint::begin_answer() {
  check_own_process();
  const std::lock_guard lock(mutex_);
  if (phase_ != Phase::kUndecided) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint has no connection request that awaits an answer");
  }
  phase_ = Phase::kAnswering;
}

void Endpoint::accept(zap_cb_fn_t callback, Bytes data, int pool) {
  begin_answer();
  IoThread* thread = nullptr;
  try {
    thread = &choose_thread(pool);
    const std::lock_guard lock(*link_);
    link_->answer(true, data);
  } catch (...) {
    if (thread != nullptr) {
      --thread->stats().endpoints;
    }
    phase_ = Phase::kUndecided;
    throw;
  }
  Lock lock(mutex_);
  if (callback != nullptr) {
    callback_ = callback;
  }
  thread_ = runner_ = thread;
  phase_ = Phase::kHandshake;
  schedule(std::move(lock));
}

void Endpoint::reject(Bytes data) {
  if (phase_ == Phase::kRefusing) {  // zap_close() came first
    drop_user();
    return;
  }
  begin_answer();
  const zap_err_t status = guarded([&] {
    const std::lock_guard lock(*link_);
    link_->answer(false, data);
  });
  Lock lock(mutex_);
  phase_ = Phase::kRefusing;
  closing_ = status == ZAP_ERR_OK ? Closing::kDrain : Closing::kAbort;
  schedule(std::move(lock));
  drop_user();
  throw_if_failed(status);
}

}  // namespace libzap
