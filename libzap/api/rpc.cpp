// The functions of zap/rpc.h.
#include "libzap/api/arguments.hpp"
#include "libzap/rpc/server.hpp"
#include "libzap/rpc/stream.hpp"

using namespace libzap;
using namespace libzap::rpc;

namespace {

rpc::Connection& connection_of(zap_rpc_t rpc) {
  return *static_cast<rpc::Connection*>(required(rpc, "the connection"));
}
Call& call_of(zap_rpc_call_t call) { return *static_cast<Call*>(required(call, "the call")); }
Request& request_of(zap_rpc_request_t request) {
  return *static_cast<Request*>(required(request, "the request"));
}
Stream& stream_of(zap_rpc_stream_t stream) {
  return *static_cast<Stream*>(required(stream, "the stream"));
}

Options options_from(const zap_rpc_options* given) {
  const zap_rpc_options c_options = checked_options(given);
  if (c_options.window > kWidestWindow) {
    throw Failure(ZAP_ERR_PARAMETER, "the window can be at most {} calls", kWidestWindow);
  }
  Methods sorted;
  if (c_options.method_count > 0) {
    sorted.assign(required(c_options.methods, "the list of methods"),
                  c_options.methods + c_options.method_count);
  }
  std::ranges::sort(sorted, {}, &zap_rpc_method::number);
  for (std::size_t index = 0; index < sorted.size(); ++index) {
    if (sorted[index].handler == nullptr ||
        (index > 0 && sorted[index].number == sorted[index - 1].number)) {
      throw Failure(ZAP_ERR_PARAMETER, "method {} needs exactly one handler", sorted[index].number);
    }
  }
  Options options;
  options.group = static_cast<Group*>(c_options.group);
  options.methods = std::make_shared<Methods>(std::move(sorted));
  options.window = c_options.window == 0 ? options.window : c_options.window;
  options.on_event = c_options.on_event;
  options.context = c_options.context;
  options.max_request = c_options.max_request == 0 ? options.max_request : c_options.max_request;
  return options;
}

}  // namespace

zap_err_t zap_rpc_connect(zap_rpc_t* out, const char* address, const zap_rpc_options* options) {
  return guarded([&] {
    *required(out, "the place for the connection") = nullptr;
    const Address server = Address::parse(required(address, "the address"));
    const Options checked = options_from(options);
    *out = rpc::Connection::connect(server, look_up_server(server), checked)->hand_out();
  });
}

zap_err_t zap_rpc_wait_connected(zap_rpc_t rpc, int timeout_ms) {
  return guarded([&] { connection_of(rpc).wait_connected(timeout_ms); });
}

zap_ep_t zap_rpc_ep(zap_rpc_t rpc) { return &static_cast<rpc::Connection*>(rpc)->endpoint(); }

zap_rpc_t zap_rpc_of_ep(zap_ep_t ep) {
  return dynamic_cast<rpc::Connection*>(endpoint_of(ep).dispatcher().overlay().get());
}

zap_err_t zap_rpc_share(zap_rpc_t rpc, zap_map_t map, const void* message, size_t len) {
  return guarded([&] { connection_of(rpc).share(checked(map), checked(message, len)); });
}

void zap_rpc_free(zap_rpc_t rpc) {
  if (rpc != nullptr) {
    guarded([&] { connection_of(rpc).free(); });
  }
}

zap_err_t zap_rpc_listen(zap_rpc_server_t* out, const char* address,
                         const zap_rpc_options* options) {
  return guarded([&] {
    *required(out, "the place for the server") = nullptr;
    *out = &Server::listen(Address::parse(required(address, "the address")), options_from(options));
  });
}

zap_ep_t zap_rpc_server_ep(zap_rpc_server_t server) {
  return &static_cast<Server*>(server)->endpoint();
}

void zap_rpc_server_free(zap_rpc_server_t server) {
  if (server != nullptr) {
    guarded([&] { static_cast<Server*>(server)->free(); });
  }
}

bool zap_rpc_can_accept(zap_event_t request) {
  return request != nullptr && request->type == ZAP_EVENT_CONNECT_REQUEST &&
         decode_greeting({request->data, request->data_len});
}

zap_err_t zap_rpc_accept(zap_rpc_t* out, zap_event_t request, const zap_rpc_options* options) {
  return guarded([&] {
    if (out != nullptr) {
      *out = nullptr;
    }
    const Options checked = options_from(options);
    const auto connection =
        rpc::Connection::prepare(*required(request, "the request"), checked, nullptr);
    connection->accept(checked.context);
    if (out != nullptr) {
      *out = connection->hand_out();
    }
  });
}

[[gnu::flatten]] zap_err_t zap_rpc_call(zap_rpc_call_t* out, zap_rpc_t rpc, uint32_t method,
                                        const void* data, size_t len, int timeout_ms) {
  return guarded([&] {
    *required(out, "the place for the call") = nullptr;
    *out =
        &connection_of(rpc).call(method, checked(data, len), std::chrono::milliseconds(timeout_ms));
  });
}

zap_err_t zap_rpc_wait(zap_rpc_call_t call, int timeout_ms, const zap_rpc_result** out) {
  bool ended = false;
  const zap_err_t status = guarded([&] {
    *required(out, "the place for the result") = nullptr;
    ended = Caller::wait(call_of(call), timeout_ms);
    *out = ended ? &call_of(call).result : nullptr;
  });
  return status != ZAP_ERR_OK || ended ? status
                                       : set_error(ZAP_ERR_TIMEOUT, "the call has not ended yet");
}

bool zap_rpc_then(zap_rpc_call_t call, zap_rpc_done_fn_t done, void* context) {
  return call != nullptr && Caller::then(*static_cast<Call*>(call), done, context);
}

bool zap_rpc_cancel(zap_rpc_call_t call) {
  return call != nullptr && Caller::cancel(*static_cast<Call*>(call));
}

[[gnu::flatten]] void zap_rpc_call_free(zap_rpc_call_t call) {
  if (call != nullptr) {
    guarded([&] { Caller::release(call_of(call)); });
  }
}

zap_err_t zap_rpc_stream_new(zap_rpc_stream_t* out, zap_group_t group) {
  return guarded([&] {
    *required(out, "the place for the stream") = nullptr;
    *out = new Stream(static_cast<Group*>(group));
  });
}

zap_err_t zap_rpc_stream_add(zap_rpc_stream_t stream, zap_rpc_call_t call, void* context) {
  return guarded([&] { stream_of(stream).add(call_of(call), context); });
}

zap_err_t zap_rpc_stream_next(zap_rpc_stream_t stream, int timeout_ms, zap_rpc_call_t* call,
                              void** context) {
  return guarded([&] {
    *required(call, "the place for the call") = nullptr;
    Call* next = stream_of(stream).next(timeout_ms);
    *call = next;
    if (context != nullptr) {
      *context = next == nullptr ? nullptr : next->stream_context;
    }
  });
}

void zap_rpc_stream_free(zap_rpc_stream_t stream) {
  if (stream != nullptr) {
    guarded([&] { stream_of(stream).free(); });
  }
}

[[gnu::flatten]] zap_err_t zap_rpc_reply(zap_rpc_request_t request, const void* data, size_t len) {
  return guarded([&] {
    if (data == nullptr && len != 0) {
      Responder::fail(request_of(request), ZAP_RPC_BAD_PAYLOAD, "the handler's reply is NULL");
    }
    const Bytes payload = checked(data, len);
    Responder::reply(request_of(request), payload);
  });
}

zap_err_t zap_rpc_fail(zap_rpc_request_t request, int32_t code, const char* error) {
  return guarded([&] {
    Responder::fail(request_of(request), code, error == nullptr ? "the handler failed" : error);
  });
}

bool zap_rpc_abandoned(zap_rpc_request_t request) {
  return static_cast<Request*>(request)->abandoned;
}

zap_rpc_t zap_rpc_of_request(zap_rpc_request_t request) {
  return &static_cast<Request*>(request)->responder->connection();
}
