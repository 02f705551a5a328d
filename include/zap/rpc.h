/* Remote procedure calls over any transport: zap-rpc(7). */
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
typedef struct zap_rpc_future* zap_rpc_call_t;     /* a call, as its caller sees it */
typedef struct zap_rpc_request* zap_rpc_request_t; /* a call, as its handler sees it */
typedef struct zap_rpc_stream* zap_rpc_stream_t;

/* `data` is valid until the handler returns. The request is valid until it is answered. */
struct zap_rpc_method {
  uint32_t number;
  void (*handler)(zap_rpc_request_t request, const void* data, size_t len, void* context);
  void* context;
};

/* Set `size`. Any other member that is zero takes its default. */
struct zap_rpc_options {
  size_t size; /* sizeof(struct zap_rpc_options) */
  zap_group_t group;
  const struct zap_rpc_method* methods; /* the library copies this array */
  size_t method_count;
  size_t window;        /* calls in flight in each direction, up to 1024; by default 256 */
  zap_cb_fn_t on_event; /* gets the endpoint's events that are not part of a call */
  void* context;        /* the endpoint's context, for zap_get_ucontext() */
  size_t max_request;   /* the longest argument accepted; by default ZAP_RPC_MAX_PAYLOAD */
};

/* Connections and servers: zap_rpc_connect(3) */

zap_err_t zap_rpc_connect(zap_rpc_t* out, const char* address,
                          const struct zap_rpc_options* options);
zap_err_t zap_rpc_wait_connected(zap_rpc_t rpc, int timeout_ms);
zap_ep_t zap_rpc_ep(zap_rpc_t rpc);
zap_rpc_t zap_rpc_of_ep(zap_ep_t ep); /* for on_event; valid until the terminal event returns */
void zap_rpc_free(zap_rpc_t rpc);

/* Shares a map like zap_share(). The peer's on_event gets it before any later call or answer. */
zap_err_t zap_rpc_share(zap_rpc_t rpc, zap_map_t map, const void* message, size_t len);

zap_err_t zap_rpc_listen(zap_rpc_server_t* out, const char* address,
                         const struct zap_rpc_options* options);
zap_ep_t zap_rpc_server_ep(zap_rpc_server_t server);
void zap_rpc_server_free(zap_rpc_server_t server);

/* These functions replace zap_accept() on the application's own listener. `out` may be NULL. */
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

/* The library's error codes. A service's own codes are positive. */
enum {
  ZAP_RPC_NO_METHOD = -1,
  ZAP_RPC_THREW = -2,       /* a C++ handler threw, or dropped its request */
  ZAP_RPC_BAD_PAYLOAD = -3, /* the payload is too long, or is not of the method's type */
  ZAP_RPC_NO_RESOURCES = -4
};

/* The result of a call, valid until the call is freed. Later releases may add members. */
struct zap_rpc_result {
  enum zap_rpc_outcome outcome;
  int32_t code;     /* the error code, if the call failed */
  const void* data; /* the reply, aligned to 8 bytes */
  size_t len;
  const char* error; /* a message with the cause, for every outcome but a reply */
};

typedef void (*zap_rpc_done_fn_t)(zap_rpc_call_t call, const struct zap_rpc_result* result,
                                  void* context);

/* Starts a call with a copy of `data`. A negative timeout means no deadline. Returns
 * ZAP_ERR_BUSY if the window is full. */
zap_err_t zap_rpc_call(zap_rpc_call_t* out, zap_rpc_t rpc, uint32_t method, const void* data,
                       size_t len, int timeout_ms);

zap_err_t zap_rpc_wait(zap_rpc_call_t call, int timeout_ms, const struct zap_rpc_result** out);

/* Both functions return false, and do nothing, if the call has already ended. */
bool zap_rpc_then(zap_rpc_call_t call, zap_rpc_done_fn_t done, void* context);
bool zap_rpc_cancel(zap_rpc_call_t call);

/* Frees the handle. A call that has not ended continues, and its callback still runs. */
void zap_rpc_call_free(zap_rpc_call_t call);

/* A stream returns calls in the order in which they end: zap_rpc_stream_new(3) */

zap_err_t zap_rpc_stream_new(zap_rpc_stream_t* out, zap_group_t group);
zap_err_t zap_rpc_stream_add(zap_rpc_stream_t stream, zap_rpc_call_t call, void* context);
zap_err_t zap_rpc_stream_next(zap_rpc_stream_t stream, int timeout_ms, zap_rpc_call_t* call,
                              void** context);
void zap_rpc_stream_free(zap_rpc_stream_t stream);

/* Answering: zap_rpc_reply(3). Answer each request exactly once, from any thread. */

zap_err_t zap_rpc_reply(zap_rpc_request_t request, const void* data, size_t len);
zap_err_t zap_rpc_fail(zap_rpc_request_t request, int32_t code, const char* error);

/* Returns whether the caller has stopped waiting. The request must still be answered. */
bool zap_rpc_abandoned(zap_rpc_request_t request);

/* Returns the request's connection, which may be used until the request is answered. */
zap_rpc_t zap_rpc_of_request(zap_rpc_request_t request);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
