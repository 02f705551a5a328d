#pragma once

#include <future>

#include "test/service/daemon.hpp"

namespace libzap::test {

// The region protocol over bare RPC, with none of the client library's checks and no reconnection.
class RawClient : Immovable {
 public:
  using Method = region::Method;

  explicit RawClient(const std::string& address) {
    const zap_rpc_options options{sizeof options, nullptr, nullptr, 0, 0, on_event, this};
    must(zap_rpc_connect(&rpc_, address.c_str(), &options));
  }
  ~RawClient() { zap_rpc_free(rpc_); }

  // Throws Error with the daemon's code, or ZAP_ERR_NOT_CONNECTED.
  // NOLINTNEXTLINE(readability-make-member-function-const): it acts on the connection
  std::string call(Method method, const std::string& request = "") {
    zap_rpc_call_t call = nullptr;
    detail::check(zap_rpc_call(&call, rpc_, static_cast<std::uint32_t>(method), request.data(),
                               request.size(), kPatience / 1ms));
    const detail::Handle<zap_rpc_call_t, zap_rpc_call_free> owner(call);
    const zap_rpc_result* result = nullptr;
    must(zap_rpc_wait(call, -1, &result));
    if (result->outcome != ZAP_RPC_REPLIED) {
      throw Error(result->outcome == ZAP_RPC_FAILED && result->code > 0 ? zap_err_t(result->code)
                                                                        : ZAP_ERR_NOT_CONNECTED,
                  result->error);
    }
    const Bytes reply = bytes_at(result->data, result->len);
    return {reply.begin(), reply.end()};
  }

  static region::Hello hello(const std::string& identity) {
    return {region::kProtocolVersion, identity, region::random_bytes(32), region::random_bytes(32)};
  }

  // Gives the two requests that it made.
  std::pair<std::string, std::string> log_in(const Daemon& daemon, const std::string& key) {
    const region::Hello ours = hello(key);
    const auto challenge = region::decode<region::Challenge>(call(Method::kHello, encode(ours)));
    if (key.empty()) {
      return {};
    }
    const std::string proof = encode(region::Key::load(daemon.path(key + ".key"))
                                         .prove(region::Key::Role::kClient, ours, challenge));
    call(Method::kProve, proof);
    return {encode(ours), proof};
  }

  Remote open(const std::string& name, unsigned access) {
    call(Method::kOpen, encode(region::OpenRequest{{name}, access, 1}));
    const std::lock_guard lock(mutex_);
    return {zap_rpc_ep(rpc_), maps_.back()};
  }

  // The status with which an operation was refused, or completed.
  static zap_err_t write(const Remote& remote, const Memory& from, std::size_t offset = 0) {
    return finish([&](void* context) { return remote.write(from, offset, context); });
  }
  static zap_err_t read(const Remote& remote, const Memory& into) {
    return finish([&](void* context) { return remote.read(into, 0, context); });
  }
  static zap_err_t add_one(const Remote& remote) {
    return finish([&](void* context) { return remote.fetch_add(0, 1, context); });
  }

  [[nodiscard]] bool is_connected() const { return zap_ep_connected(zap_rpc_ep(rpc_)) != 0; }
  std::size_t maps_received() {
    const std::lock_guard lock(mutex_);
    return maps_.size();
  }

 private:
  using Promise = std::promise<zap_err_t>;

  static zap_err_t finish(const std::function<zap_err_t(void*)>& submit) {
    auto promise = std::make_unique<Promise>();
    auto future = promise->get_future();
    if (const zap_err_t refusal = submit(promise.get()); refusal != ZAP_ERR_OK) {
      return refusal;
    }
    std::ignore = promise.release();
    return future.get();
  }

  static void on_event(zap_ep_t ep, zap_event_t event) {
    if (event->type == ZAP_EVENT_RENDEZVOUS) {
      RawClient& self = *static_cast<RawClient*>(zap_get_ucontext(ep));
      const std::lock_guard lock(self.mutex_);
      self.maps_.emplace_back(event->map, zap_unmap);
    } else if (event->type != ZAP_EVENT_CONNECTED && !is_terminal(event->type)) {
      std::unique_ptr<Promise>(static_cast<Promise*>(event->context))->set_value(event->status);
    }
  }

  zap_rpc_t rpc_ = nullptr;
  std::mutex mutex_;
  std::vector<std::shared_ptr<struct zap_map>> maps_;
};

}  // namespace libzap::test
