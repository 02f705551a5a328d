// RPC connections and servers. No I/O thread ever needs the GIL: Python takes requests from a
// queue.
#include <unistd.h>
#include <zap/rpc.h>

#include <condition_variable>
#include <deque>

#include "python/native/module.hpp"

namespace libzap::python {
namespace {

constexpr int kWaitMs = 50;  // between looks at signals

// A child of a fork leaves what it has inherited as it is.
template <typename T, typename Free>
std::shared_ptr<T> owned_by_this_process(T* object, Free free) {
  return {object, [free, owner = getpid()](T* freed) {
            if (getpid() == owner) {
              free(freed);
            }
          }};
}

// `wait` waits for a short time, and returns whether the wait is over.
template <typename Wait>
void wait_or_interrupt(WithoutGil& released, const Wait& wait) {
  while (!wait()) {
    if (released.is_interrupted()) {
      throw Failure(ZAP_ERR_INTERRUPTED, "the call was interrupted");
    }
  }
}

const char* whole(const std::string& address) {
  return address.find('\0') == std::string::npos
             ? address.c_str()
             : throw Failure(ZAP_ERR_PARAMETER, "an address cannot hold a NUL");
}

using Connection = Closable<zap_rpc>;

Connection connect(const std::string& address) {
  std::shared_ptr<zap_rpc> rpc;
  blocking([&](WithoutGil& released) {
    zap_rpc_t made = nullptr;
    detail::check(zap_rpc_connect(&made, whole(address), nullptr));
    rpc = owned_by_this_process(made, zap_rpc_free);
    wait_or_interrupt(released, [&] {
      return zap_rpc_wait_connected(made, kWaitMs) != ZAP_ERR_TIMEOUT ||
             zap_ep_state(zap_rpc_ep(made)) != ZAP_EP_CONNECTING;
    });
    detail::check(zap_rpc_wait_connected(made, kWaitMs));
  });
  return {rpc, "connection"};
}

// Returns the reply and None, or the message of the peer's failure and its code.
py::tuple call(const Connection& self, std::uint32_t method, const py::handle& object,
               int timeout_ms) {
  const auto rpc = self.share();
  const Buffer argument(object, Buffer::Use::kRead);
  const auto end_call = [](zap_rpc_call_t made) {
    zap_rpc_cancel(made);
    zap_rpc_call_free(made);
  };
  std::unique_ptr<zap_rpc_future, decltype(end_call)> pending;
  const zap_rpc_result* result = nullptr;
  blocking([&](WithoutGil& released) {
    zap_rpc_call_t made = nullptr;
    detail::check(zap_rpc_call(&made, rpc.get(), method, argument.bytes().data(),
                               argument.bytes().size(), timeout_ms));
    pending.reset(made);
    wait_or_interrupt(released, [&] {
      const zap_err_t status = zap_rpc_wait(made, kWaitMs, &result);
      detail::check(status == ZAP_ERR_TIMEOUT ? ZAP_ERR_OK : status);
      return status == ZAP_ERR_OK;
    });
  });
  if (result->outcome == ZAP_RPC_REPLIED) {
    return py::make_tuple(py::bytes(static_cast<const char*>(result->data), result->len),
                          py::none());
  }
  if (result->outcome == ZAP_RPC_FAILED) {
    return py::make_tuple(text_of(result->error), result->code);
  }
  throw Failure(result->outcome == ZAP_RPC_TIMED_OUT ? ZAP_ERR_TIMEOUT : ZAP_ERR_NOT_CONNECTED,
                "{}", result->error);
}

// A call that a server has received. It fails unless it is answered.
struct Request {
  struct Drop {
    void operator()(zap_rpc_request_t dropped) const {
      if (getpid() == owner) {
        zap_rpc_fail(dropped, ZAP_RPC_THREW, "the server has dropped the call");
      }
    }

    pid_t owner = getpid();
  };

  std::uint32_t method = 0;
  std::string argument;
  std::unique_ptr<zap_rpc_request, Drop> unanswered;
};

void reply(Request& self, const py::handle& object) {
  const Buffer buffer(object, Buffer::Use::kRead);
  if (zap_rpc_request_t request = self.unanswered.release()) {
    blocking([&] {
      detail::check(zap_rpc_reply(request, buffer.bytes().data(), buffer.bytes().size()));
    });
  }
}

void fail(Request& self, std::int32_t code, const std::string& message) {
  if (zap_rpc_request_t request = self.unanswered.release()) {
    zap_rpc_fail(request, code, message.c_str());
  }
}

class Server : Immovable {
 public:
  Server(const std::string& address, const std::vector<std::uint32_t>& numbers) {
    std::vector<zap_rpc_method> methods;
    methods.reserve(numbers.size());
    for (const std::uint32_t number : numbers) {
      methods.push_back({number, on_call, &routes_.emplace_back(Route{this, number})});
    }
    zap_rpc_options options{};
    options.size = sizeof options;
    options.methods = methods.data();
    options.method_count = methods.size();
    zap_rpc_server_t made = nullptr;
    detail::check(zap_rpc_listen(&made, whole(address), &options));
    listener_.reset(made);
    address_ = zap_ep_local_addr(zap_rpc_server_ep(made));
  }

  [[nodiscard]] const std::string& address() const { return address_; }

  // Waits for a request. Returns nothing once the server has been stopped.
  std::optional<Request> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopped_ || !queue_.empty(); });
    if (stopped_) {
      return std::nullopt;
    }
    Request request = std::move(queue_.front());
    queue_.pop_front();
    return request;
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

  // After stop().
  void close() {
    std::unique_lock lock(mutex_);
    const auto listener = std::move(listener_);
    const std::deque<Request> dropped = std::exchange(queue_, {});
    lock.unlock();
  }

 private:
  struct Route {
    Server* server;
    std::uint32_t method;
  };

  static void on_call(zap_rpc_request_t handle, const void* data, std::size_t length,
                      void* context) noexcept {
    const Route& route = *static_cast<Route*>(context);
    Request request{route.method, {}, {handle, {}}};
    attempt(
        [&] {
          request.argument.assign(static_cast<const char*>(data), length);
          const std::lock_guard lock(route.server->mutex_);
          if (!route.server->stopped_) {
            route.server->queue_.push_back(std::move(request));
            route.server->changed_.notify_one();
          }
        },
        [](zap_err_t status, const char* /*cause*/) { return status; });
  }

  std::deque<Route> routes_;
  std::string address_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> queue_;
  bool stopped_ = false;
  detail::Handle<zap_rpc_server_t, zap_rpc_server_free> listener_;  // which ends first
};

std::shared_ptr<Server> listen(const std::string& address,
                               const std::vector<std::uint32_t>& methods) {
  return result_of([&] {
    return owned_by_this_process(new Server(address, methods), std::default_delete<Server>());
  });
}

}  // namespace

void define_rpc(py::module_& module) {
  py::class_<Connection>(module, "Connection")
      .def(py::init(&connect))
      .def("close", &Connection::close)
      .def("is_connected",
           [](const Connection& self) {
             return zap_ep_connected(zap_rpc_ep(self.share().get())) != 0;
           })
      .def("call", call);
  py::class_<Request>(module, "Request")
      .def_readonly("method", &Request::method)
      .def("argument", [](const Request& self) { return py::bytes(self.argument); })
      .def("is_abandoned",
           [](const Request& self) {
             return !self.unanswered || zap_rpc_abandoned(self.unanswered.get());
           })
      .def("reply", reply)
      .def("fail", fail);
  py::class_<Server, std::shared_ptr<Server>>(module, "Server")
      .def(py::init(&listen))
      .def("address", &Server::address)
      .def("next", [](Server& self) { return result_of([&] { return self.next(); }); })
      .def("stop", &Server::stop)
      .def("close", [](Server& self) { blocking([&] { self.close(); }); });
}

}  // namespace libzap::python
