/* Calls to numbered methods, over any transport: zap-rpc(7). */
#ifndef ZAP_RPC_H
#define ZAP_RPC_H

#include <zap/group.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ZAP_RPC_MAX_PAYLOAD ((size_t)64 << 20)

typedef struct zap_rpc* zap_rpc_t; /* a connection, on which either side may call */
typedef struct zap_rpc_server* zap_rpc_server_t;
typedef struct zap_rpc_future* zap_rpc_call_t;     /* a call, at its caller */
typedef struct zap_rpc_request* zap_rpc_request_t; /* a call, at its handler */
typedef struct zap_rpc_stream* zap_rpc_stream_t;

/* `data` lasts until the handler returns, and the request until it is answered. */
struct zap_rpc_method {
  uint32_t number;
  void (*handler)(zap_rpc_request_t request, const void* data, size_t len, void* context);
  void* context;
};

/* Each member but `size` has a default, for which it is left as zero. */
struct zap_rpc_options {
  size_t size; /* sizeof(struct zap_rpc_options) */
  zap_group_t group;
  const struct zap_rpc_method* methods; /* copied */
  size_t method_count;
  size_t window;        /* calls in flight in each direction, up to 1024; by default 256 */
  zap_cb_fn_t on_event; /* for the endpoint's events that are not part of a call */
  void* context;        /* the endpoint's, for zap_get_ucontext() */
  size_t max_request;   /* the longest argument that it serves; by default ZAP_RPC_MAX_PAYLOAD */
};

/* Connections and servers: zap_rpc_connect(3) */

zap_err_t zap_rpc_connect(zap_rpc_t* out, const char* address,
                          const struct zap_rpc_options* options);
zap_err_t zap_rpc_wait_connected(zap_rpc_t rpc, int timeout_ms);
zap_ep_t zap_rpc_ep(zap_rpc_t rpc);
zap_rpc_t zap_rpc_of_ep(zap_ep_t ep); /* in on_event; borrowed until the terminal one returns */
void zap_rpc_free(zap_rpc_t rpc);

/* As zap_share(). The peer's on_event gets the map before any later call or answer. */
zap_err_t zap_rpc_share(zap_rpc_t rpc, zap_map_t map, const void* message, size_t len);

zap_err_t zap_rpc_listen(zap_rpc_server_t* out, const char* address,
                         const struct zap_rpc_options* options);
zap_ep_t zap_rpc_server_ep(zap_rpc_server_t server);
void zap_rpc_server_free(zap_rpc_server_t server);

/* For a listener of the application's own, in place of zap_accept(). `out` may be NULL. */
bool zap_rpc_can_accept(zap_event_t request);
zap_err_t zap_rpc_accept(zap_rpc_t* out, zap_event_t request,
                         const struct zap_rpc_options* options);

/* Calling: zap_rpc_call(3) */

enum zap_rpc_outcome {
  ZAP_RPC_REPLIED,
  ZAP_RPC_FAILED,
  ZAP_RPC_TIMED_OUT,
  ZAP_RPC_CANCELLED,
  ZAP_RPC_DISCONNECTED
};

/* The library's codes of failure. A service's own are positive. */
enum {
  ZAP_RPC_NO_METHOD = -1,
  ZAP_RPC_THREW = -2,       /* a handler of zap.hpp did, or dropped its request */
  ZAP_RPC_BAD_PAYLOAD = -3, /* it is too long, or not of the method's type */
  ZAP_RPC_NO_RESOURCES = -4
};

/* It lasts as long as its call. Later releases may add members. */
struct zap_rpc_result {
  enum zap_rpc_outcome outcome;
  int32_t code;     /* of a failure */
  const void* data; /* of a reply, aligned to 8 bytes */
  size_t len;
  const char* error; /* for any other outcome, a sentence with the cause */
};

typedef void (*zap_rpc_done_fn_t)(zap_rpc_call_t call, const struct zap_rpc_result* result,
                                  void* context);

/* The data is copied. A negative time never passes. With a full window it returns ZAP_ERR_BUSY. */
zap_err_t zap_rpc_call(zap_rpc_call_t* out, zap_rpc_t rpc, uint32_t method, const void* data,
                       size_t len, int timeout_ms);

zap_err_t zap_rpc_wait(zap_rpc_call_t call, int timeout_ms, const struct zap_rpc_result** out);

/* Each is false, and does nothing, if the call has already ended. */
bool zap_rpc_then(zap_rpc_call_t call, zap_rpc_done_fn_t done, void* context);
bool zap_rpc_cancel(zap_rpc_call_t call);

/* A call that has not ended carries on, and still has its callback. */
void zap_rpc_call_free(zap_rpc_call_t call);

/* Streams hand calls back in the order in which they end: zap_rpc_stream_new(3) */

zap_err_t zap_rpc_stream_new(zap_rpc_stream_t* out, zap_group_t group);
zap_err_t zap_rpc_stream_add(zap_rpc_stream_t stream, zap_rpc_call_t call, void* context);
zap_err_t zap_rpc_stream_next(zap_rpc_stream_t stream, int timeout_ms, zap_rpc_call_t* call,
                              void** context);
void zap_rpc_stream_free(zap_rpc_stream_t stream);

/* Answering, once for each request and from any thread: zap_rpc_reply(3) */

zap_err_t zap_rpc_reply(zap_rpc_request_t request, const void* data, size_t len);
zap_err_t zap_rpc_fail(zap_rpc_request_t request, int32_t code, const char* error);

/* Whether the caller has stopped waiting. The request must still be answered. */
bool zap_rpc_abandoned(zap_rpc_request_t request);

/* Its connection, which is borrowed. */
zap_rpc_t zap_rpc_of_request(zap_rpc_request_t request);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
