#include "cli/client.hpp"

#include <stdexcept>
#include <string>
#include <utility>

#include "support/units.hpp"

namespace libzap::cli {
namespace {

Exit exit_for_end(const zap_event& end) {
  const bool denied =
      end.type == ZAP_EVENT_CONNECT_ERROR && end.status == ZAP_ERR_REMOTE_PERMISSION;
  return denied || end.status == ZAP_ERR_RESOURCE || end.status == ZAP_ERR_PARAMETER
             ? exit_for(end.status)
             : Exit::kUnreachable;
}

}  // namespace

void try_each_address(std::span<const Address> addresses,
                      const std::function<void(const Address&)>& connect) {
  for (;; addresses = addresses.subspan(1)) {
    try {
      connect(addresses.front());
      return;
    } catch (const std::runtime_error& error) {
      if (addresses.size() == 1) {
        throw;
      }
      say("Warning", fmt::format("{}; falling back to {}", error.what(), addresses[1].text));
    }
  }
}

std::unique_ptr<Client> Client::connect(std::span<const Address> addresses, Bytes request,
                                        std::chrono::milliseconds timeout) {
  std::unique_ptr<Client> client;
  try_each_address(addresses, [&](const Address& address) {
    client = std::make_unique<Client>(address);
    client->open(request, timeout);
  });
  return client;
}

Client::Client(const Address& address)
    : address_(address), ep_(address.new_endpoint(callback, this)) {}

Client::~Client() {
  handling_ = false;
  zap_abort(ep());
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_; });
}

void Client::open(Bytes request, std::chrono::milliseconds timeout) {
  ended_ = false;
  const zap_err_t status =
      zap_connect_addr(ep(), address_.handle.get(), request.data(), request.size());
  if (status != ZAP_ERR_OK) {
    ended_ = true;
    check(status);
  }
  {
    std::unique_lock lock(mutex_);  // The library enforces the deadline for connecting.
    changed_.wait(lock, [&] { return connected_ || done_; });
  }
  if (!wait(std::chrono::steady_clock::now() + timeout)) {
    throw Fatal(Exit::kUnreachable, "{} accepted the connection, but shared no memory within {}",
                address_.text, format_duration(timeout));
  }
}

void Client::start(Handler handler) {
  const std::lock_guard lock(mutex_);
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  done_ = false;
  handler_ = std::move(handler);
  handling_ = true;
}

bool Client::wait(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return done_; })) {
    return false;
  }
  if (failure_ && !succeeded_) {
    std::rethrow_exception(failure_);
  }
  return true;
}

void Client::callback(zap_ep_t ep, zap_event_t event) {
  Client& client = *static_cast<Client*>(zap_get_ucontext(ep));
  const bool completed = event->status == ZAP_ERR_OK && (event->type == ZAP_EVENT_READ_COMPLETE ||
                                                         event->type == ZAP_EVENT_WRITE_COMPLETE);
  std::exception_ptr failure;
  try {
    if (!(completed ? client.handling_ && client.handler_(*event) : client.on_event(*event))) {
      return;
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  client.finish(std::move(failure), *event);
}

// Handles every event but a successful read or write. Returns true if wait() should return.
bool Client::on_event(zap_event& event) {
  switch (event.type) {
    case ZAP_EVENT_CONNECTED: {
      const std::lock_guard lock(mutex_);
      connected_ = true;
      changed_.notify_all();
      return false;
    }
    case ZAP_EVENT_RENDEZVOUS: {
      RemoteMap map(event.map);
      if (remote_.get() == nullptr) {
        remote_ = std::move(map);
        remote_address_ = address_of(zap_map_addr(remote_.get()));
        return true;
      }
      return false;
    }
    case ZAP_EVENT_REJECTED:
      throw Fatal(Exit::kDenied, "{} rejected the connection{}{}", address_.text,
                  event.data_len == 0 ? "" : ": ",
                  std::string(event.data, event.data + event.data_len).c_str());
    case ZAP_EVENT_CONNECT_ERROR:
    case ZAP_EVENT_DISCONNECTED:
      if (refusal_) {
        throw Fatal(*refusal_);
      }
      throw Fatal(exit_for_end(event), "{}", zap_last_error());
    default:
      if (event.status != ZAP_ERR_OK) {
        on_failed_operation(event.status);
      }
      return handling_ && handler_(event);
  }
}

// Records the failure only if the peer refused the operation, because otherwise the terminal event
// describes the cause better. Rights are checked on submission, so an adapter refuses an operation
// only if the map has gone, as it has when the server is dead.
void Client::on_failed_operation(zap_err_t status) {
  if (!refusal_ && status >= ZAP_ERR_REMOTE_MAP && status <= ZAP_ERR_REMOTE_OPERATION) {
    refusal_ = Fatal(status == ZAP_ERR_REMOTE_PERMISSION ? Exit::kUnreachable : Exit::kFailed,
                     "{}: {}", address_.text, zap_last_error());
  }
  handling_ = false;
  zap_abort(ep());
}

void Client::finish(std::exception_ptr failure, const zap_event& event) {
  handling_ = false;
  const std::lock_guard lock(mutex_);
  if (!std::exchange(done_, true)) {
    succeeded_ = !failure;
  }
  if (!failure_) {
    failure_ = std::move(failure);
  }
  ended_ = event.type == ZAP_EVENT_DISCONNECTED || event.type == ZAP_EVENT_CONNECT_ERROR ||
           event.type == ZAP_EVENT_REJECTED;
  changed_.notify_all();
}

}  // namespace libzap::cli
