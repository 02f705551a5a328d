// Typed methods, their server and their client. Include <zap/zap.hpp>.
#pragma once

#include <functional>
#include <list>
#include <vector>
#include <zap/cxx/codec.hpp>
#include <zap/cxx/future.hpp>

namespace libzap::inline v1 {

// A method's number and types, for a service and its clients: constexpr Method<int, int> kNext{1};
template <typename Argument, typename Result>
struct Method {
  std::uint32_t number;
};

// A call that must be answered, from any thread. Destroying an unanswered Reply fails the call.
template <typename Result>
class Reply {
 public:
  explicit Reply(zap_rpc_request_t request) : request_(request) {}

  void send(const Result& result) {
    const auto encoded = Codec<Result>::encode(result);
    const auto bytes = std::as_bytes(std::span(encoded));
    detail::check(zap_rpc_reply(request_.release(), bytes.data(), bytes.size()));
  }
  void fail(std::int32_t code, const std::string& cause) {
    detail::check(zap_rpc_fail(request_.release(), code, cause.c_str()));
  }

  // Returns true until the call has been answered.
  explicit operator bool() const noexcept { return request_ != nullptr; }
  [[nodiscard]] bool abandoned() const { return !request_ || zap_rpc_abandoned(request_.get()); }
  [[nodiscard]] std::string peer_identity() const {
    return request_ ? zap_ep_peer_identity(zap_rpc_ep(zap_rpc_of_request(request_.get()))) : "";
  }

 private:
  friend class Service;

  void fail_if_open(std::int32_t code, const char* cause) noexcept {
    if (request_) {
      zap_rpc_fail(request_.release(), code, cause);
    }
  }

  static void drop(zap_rpc_request_t request) {
    zap_rpc_fail(
        request, ZAP_RPC_THREW,
        std::uncaught_exceptions() > 0 ? "the handler threw" : "the handler dropped the call");
  }

  detail::Handle<zap_rpc_request_t, drop> request_;
};

// A handler for each method. Handlers run as callbacks, concurrently if the group has many threads.
class Service {
 public:
  // `handler` is Result(Argument), or void(Argument, Reply<Result>&&) to answer later.
  template <typename Argument, typename Result, typename Handler>
  Service& on(Method<Argument, Result> method, Handler handler) {
    Erased& erased =
        handlers_.emplace_back([handler = std::make_shared<Handler>(std::move(handler))](
                                   zap_rpc_request_t request, std::span<const std::byte> bytes) {
          serve<Argument>(*handler, bytes, Reply<Result>(request));
        });
    const auto call = [](zap_rpc_request_t request, const void* data, std::size_t length,
                         void* context) {
      (*static_cast<Erased*>(context))(request, {static_cast<const std::byte*>(data), length});
    };
    methods_.push_back({method.number, call, &erased});
    return *this;
  }

  Service() = default;
  Service(Service&&) noexcept = default;
  Service& operator=(Service&&) noexcept = default;

 private:
  friend class RpcServer;
  using Erased = std::function<void(zap_rpc_request_t, std::span<const std::byte>)>;

  template <typename Argument, typename Result, typename Handler>
  static void serve(Handler& handler, std::span<const std::byte> bytes,
                    Reply<Result> reply) noexcept {
    const auto fail = [&](std::int32_t code, const char* cause) {
      reply.fail_if_open(code, cause);
    };
    bool decoded = false;
    try {
      Argument argument = Codec<Argument>::decode(bytes);
      decoded = true;
      if constexpr (std::is_invocable_v<Handler&, Argument>) {
        reply.send(handler(std::move(argument)));
      } else {
        handler(std::move(argument), std::move(reply));
      }
    } catch (const CallError& error) {
      // A library code from a nested call would mislead this call's caller, so it is replaced.
      fail(error.code() > 0 || !decoded ? error.code() : ZAP_RPC_THREW, error.what());
    } catch (const std::exception& error) {
      fail(ZAP_RPC_THREW, error.what());
    } catch (...) {
      fail(ZAP_RPC_THREW, "the handler threw");
    }
  }

  std::list<Erased> handlers_;
  std::vector<zap_rpc_method> methods_;
};

struct RpcOptions {
  GroupRef group{};
  std::size_t window = 0;  // calls in flight on a connection: 256 by default
};

// Serves a Service at an address. The destructor waits for running handlers, so do not destroy a
// server inside a callback of its own group.
class RpcServer {
 public:
  RpcServer(const std::string& address, Service service, RpcOptions options = {})
      : written_(address), service_(std::move(service)) {
    const zap_rpc_options all{sizeof all,
                              options.group.get(),
                              service_.methods_.data(),
                              service_.methods_.size(),
                              options.window,
                              nullptr,
                              nullptr,
                              0};
    zap_rpc_server_t server = nullptr;
    detail::check(zap_rpc_listen(&server, address.c_str(), &all));
    handle_.reset(server);
  }

  RpcServer(RpcServer&&) noexcept = default;
  RpcServer& operator=(RpcServer&& other) noexcept {
    handle_ = std::move(other.handle_);  // stop the old server before its handlers are freed
    service_ = std::move(other.service_);
    written_ = std::move(other.written_);
    return *this;
  }

  // Returns the address as it was given, with its options, but with the port that is in use.
  [[nodiscard]] std::string address() const {
    const std::string bound = zap_ep_local_addr(zap_rpc_server_ep(handle_.get()));
    const std::size_t end = std::min(written_.find(','), written_.size());
    if (written_.compare(written_.find(':'), 2, ":/") == 0) {
      return written_;
    }
    return written_.substr(0, written_.rfind(':', end)) + bound.substr(bound.rfind(':')) +
           written_.substr(end);
  }

 private:
  std::string written_;
  Service service_;
  detail::Handle<zap_rpc_server_t, zap_rpc_server_free> handle_;
};

// A connection to a service. The destructor ends the calls in flight as disconnected.
class RpcClient {
 public:
  // Starts to connect. Calls wait for the connection, and fail with the cause if connecting fails.
  explicit RpcClient(const std::string& address, RpcOptions options = {})
      : group_(options.group.get()) {
    const zap_rpc_options all{sizeof all, group_, nullptr, 0, options.window, nullptr, nullptr, 0};
    zap_rpc_t rpc = nullptr;
    detail::check(zap_rpc_connect(&rpc, address.c_str(), &all));
    handle_.reset(rpc);
  }

  void wait_connected() const { detail::check(zap_rpc_wait_connected(get(), -1)); }

  // Starts a call. Throws Error (ZAP_ERR_BUSY) if the window is full.
  template <typename Argument, typename Result>
  // NOLINTNEXTLINE(modernize-use-nodiscard): a caller may have no use for the result
  Future<Result> call(Method<Argument, Result> method,
                      const std::type_identity_t<Argument>& argument,
                      std::chrono::milliseconds timeout = std::chrono::seconds(10)) const {
    const auto encoded = Codec<Argument>::encode(argument);
    const auto bytes = std::as_bytes(std::span(encoded));
    auto state = detail::make_pooled<Calling<Result>>(group_);
    zap_rpc_call_t call = nullptr;
    const zap_err_t status = zap_rpc_call(&call, get(), method.number, bytes.data(), bytes.size(),
                                          detail::to_ms(timeout));
    if (status == ZAP_ERR_NOT_CONNECTED) {
      state->settle([]() -> Result { throw CallError(0, zap_last_error(), ZAP_RPC_DISCONNECTED); });
      return Future<Result>(std::move(state));
    }
    detail::check(status);
    state->call.reset(call);
    state->self = state;
    if (!zap_rpc_then(call, Calling<Result>::on_end, state.get())) {
      const zap_rpc_result* result = nullptr;
      zap_rpc_wait(call, 0, &result);
      Calling<Result>::on_end(call, result, state.get());
    }
    return Future<Result>(std::move(state));
  }

  [[nodiscard]] zap_rpc_t get() const noexcept { return handle_.get(); }

 private:
  template <typename Result>
  struct Calling final : detail::Pending<Result> {
    using detail::Pending<Result>::Pending;

    bool cancel() override { return zap_rpc_cancel(call.get()); }

    static void on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* result, void* context) {
      const auto state = std::move(static_cast<Calling*>(context)->self);
      state->settle([&] {
        if (result->outcome != ZAP_RPC_REPLIED) {
          throw CallError(result->code, result->error, result->outcome);
        }
        return Codec<Result>::decode({static_cast<const std::byte*>(result->data), result->len});
      });
    }

    detail::Handle<zap_rpc_call_t, zap_rpc_call_free> call;
  };

  zap_group_t group_;
  detail::Handle<zap_rpc_t, zap_rpc_free> handle_;
};

}  // namespace libzap::inline v1
