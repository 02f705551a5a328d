/* The interface between libzap and a transport plugin: zap-transport(7).
 *
 * The core owns endpoints, argument checks, threads, deadlines, completion order and callbacks.
 * A plugin moves operations over a *link*: one listener or one connection. The core makes one
 * call at a time on a link, though not always from the same thread, and nothing that a plugin
 * calls runs a callback. So a plugin needs no lock for a link's state, and is never re-entered. */
#ifndef ZAP_TRANSPORT_H
#define ZAP_TRANSPORT_H

#include <zap/ext.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ZAP_TRANSPORT_VERSION 1

typedef struct zap_link* zap_link_t;

enum zap_op_kind { ZAP_OP_SEND, ZAP_OP_SHARE, ZAP_OP_READ, ZAP_OP_WRITE, ZAP_OP_ATOMIC };

/* A plugin gets atomic operations only if it has ZAP_CAP_ATOMICS, and only for a map that it
 * notified with this access bit. Such an operation has no `map`, and its `data` points to a
 * struct zap_atomic. */
enum { ZAP_TP_ACCESS_ATOMIC = 4 };

enum zap_atomic_kind { ZAP_ATOMIC_ADD, ZAP_ATOMIC_SWAP /* if the word is `expected` */ };

struct zap_atomic {
  uint64_t previous; /* the result: the word's old value */
  uint64_t operand;  /* the value to add or to store */
  uint64_t expected;
  enum zap_atomic_kind kind;
};

/* An operation that has passed the core's checks. The core owns it. */
struct zap_op {
  struct zap_op* next; /* the plugin may use this from transmit() until completion */
  enum zap_op_kind kind;
  zap_map_t map;       /* the map that is shared, or that holds `data`; NULL for a plain send */
  unsigned char* data; /* for a share, the message. Pin `map` before touching its memory. */
  size_t length;
  uint64_t remote_key;
  uint64_t remote_address;
  uint64_t scratch[2]; /* for the plugin's own use; initially zeros */
};

/* Bits of zap_tp_watch() and of progress()'s `events`. */
enum { ZAP_TP_READABLE = 1, ZAP_TP_WRITABLE = 2, ZAP_TP_TIMER = 4 };

/* Bits of the return value of progress() and transmit(). */
enum {
  ZAP_TP_ALIVE = 1, /* the peer showed a sign of life */
  ZAP_TP_MORE = 2,  /* input is buffered: deliver the events so far, then call progress() again */
  ZAP_TP_ADVANCED = 4,  /* an operation got further, even if it did not complete */
  ZAP_TP_LINGERING = 8, /* after close(): all data has left this process, but not arrived */
  ZAP_TP_AGAIN = 16,    /* the link yielded to other links: call transmit() again */
  ZAP_TP_BULK = 32      /* the call moved tens of KiB, so links with less to move come first */
};

/* A peer's map that is mapped in this process, so that any thread can copy with no call on the
 * link. Each such thread has one of ZAP_TP_LANES lanes to itself. It calls begin(), and if that
 * succeeds, it copies a few MiB at most and calls end(). `changes` says whether it writes the
 * memory. */
enum { ZAP_TP_LANES = 128 };

struct zap_view {
  unsigned char* start;
  bool writable;
  bool (*begin)(struct zap_view* view, unsigned lane, bool changes); /* is the map still there? */
  bool (*end)(struct zap_view* view, unsigned lane, bool changes);   /* did the copy take effect? */
  void (*populate)(struct zap_view* view, uint64_t offset,
                   uint64_t length); /* before a long copy */

  /* Optional: returns a writable copy-on-write mapping of a read-only map, or NULL. The core asks
   * once, under the link's lock, and will munmap() it. */
  void* (*attach_privately)(struct zap_view* view);
};

/* The plugin's table. To fail, a function returns the result of zap_tp_error(). */
struct zap_transport {
  size_t size;           /* sizeof(struct zap_transport) */
  uint32_t version;      /* ZAP_TRANSPORT_VERSION */
  uint32_t capabilities; /* bits of enum zap_capability */
  const char* name;
  size_t max_message;
  const char* const* options; /* the names of its address options, ending in NULL; or NULL */

  /* Both functions start a link without blocking, and store the plugin's object in `*self`. The
   * address is a sockaddr_in, a sockaddr_in6 or, with ZAP_CAP_PATHS, a sockaddr_un. */
  zap_err_t (*listen)(zap_link_t link, const struct sockaddr* address, socklen_t len, void** self);
  zap_err_t (*connect)(zap_link_t link, const struct sockaddr* address, socklen_t len,
                       const void* data, size_t data_len, void** self);

  /* Accepts or rejects a reported request. After a failed accept, a reject must still work. */
  zap_err_t (*answer)(void* self, bool accept, const void* data, size_t data_len);

  /* Optional: refuses or prepares an operation before it is queued. Unlike the other functions,
   * admit() runs on the submitting thread, concurrently with other calls, including stop(). */
  zap_err_t (*admit)(void* self, struct zap_op* op);

  /* Queues a list of operations, which may be empty, and sends as much as it can now. */
  unsigned (*transmit)(void* self, struct zap_op* ops);

  /* Processes a bounded amount of input. If `fd` is -1, the call is the timer, or a poll that may
   * find nothing, or (with no `events`) the call that ZAP_TP_MORE asked for. In that last case,
   * process only the input that is already buffered. */
  unsigned (*progress)(void* self, int fd, unsigned events);

  /* Optional, and never called on a listener: makes the next input signal a watched descriptor.
   * The core polls once more before it sleeps. Leave it NULL if input always signals one. */
  void (*arm)(void* self);

  /* Sends what is queued, then calls zap_tp_end() once it is safe for the process to exit. */
  void (*close)(void* self);

  /* Releases the peer, every operation and every map. Only admit() and destroy() can follow. */
  void (*stop)(void* self);
  void (*destroy)(void* self);

  /* Optional: returns the type of link to a destination. The default is ZAP_LINK_SOCK. */
  enum zap_link_type (*link_type)(const struct sockaddr* destination, size_t len);

  /* Optional: reports this host's devices and faults, as zap_inspect(3) describes. */
  zap_err_t (*inspect)(zap_finding_fn_t report, void* context);

  /* Optional: returns a new mapping of a peer's whole map, or NULL. The core will munmap() it.
   * The key and the length are those that the plugin notified for the map. */
  void* (*attach)(void* self, uint64_t map_key, uint64_t map_length);

  /* Optional: returns a view of a peer's whole map, or NULL. The view must stay valid until the
   * plugin has passed it to zap_tp_withdraw_view(), which it does in stop() at the latest. */
  struct zap_view* (*view)(void* self, uint64_t map_key, uint64_t map_length);

  /* Optional: pairs a peer's addresses with this host's devices, under the options of `link`. The
   * first address is the one that the link is connected to. For each other one that can be reached,
   * it reports the index and the options for a connection, such as ",dev=10.0.1.2". Any thread may
   * call it, without the link's lock. */
  zap_err_t (*pair)(zap_link_t link, const struct sockaddr_storage* addresses, size_t count,
                    void (*report)(size_t index, const char* options, void* context),
                    void* context);
};

/* The one symbol that zap_<name>.so exports. */
const struct zap_transport* zap_plugin(void);

/* Functions for any thread */

enum zap_log_level { ZAP_LOG_ERROR = 1, ZAP_LOG_WARN, ZAP_LOG_INFO, ZAP_LOG_DEBUG };

/* Sets zap_last_error(), and returns `status`. */
zap_err_t zap_tp_error(zap_err_t status, const char* cause);
void zap_tp_log(enum zap_log_level level, const char* text);

/* Returns the value of the index-th `name=` in the address of the link or its listener, or NULL. */
const char* zap_tp_option(zap_link_t link, const char* name, size_t index);

/* These functions return how long a silent peer may go unnoticed, and how long a handshake may
 * take. The core enforces the handshake timeout, except for a peer that has no link yet. */
unsigned zap_tp_peer_timeout_ms(zap_link_t link);
unsigned zap_tp_handshake_timeout_ms(zap_link_t link);

/* Returns the most operations to have in flight, or 0 to leave that choice to the plugin. */
unsigned zap_tp_queue_depth(zap_link_t link);

/* Functions for use during a call on the link */

/* Asks for progress() whenever `fd` is ready. Watches are level-triggered, and a link may have
 * three. An `events` of 0 ends a watch, and so does stop(). */
zap_err_t zap_tp_watch(zap_link_t link, int fd, unsigned events);

/* Asks for one progress() with ZAP_TP_TIMER, and replaces any earlier timer. */
void zap_tp_timer(zap_link_t link, unsigned milliseconds);

/* Records the addresses of the link's two ends. Either address may be NULL. */
void zap_tp_names(zap_link_t link, const struct sockaddr* local, const struct sockaddr* remote);

/* During connect(), returns the host name from which the address was resolved, or NULL. */
const char* zap_tp_host(zap_link_t link);

/* Records the peer's verified identity. Call it before notifying CONNECT_REQUEST or CONNECTED. */
zap_err_t zap_tp_identify(zap_link_t link, const char* identity);

/* Declares that the peer's host goes on sending its writes after the peer has gone. Call it before
 * notifying CONNECT_REQUEST. zap_fence() then submits a read of no bytes, which has no map. */
void zap_tp_need_fence(zap_link_t link);

/* Says why a listener takes no peers at present. "" says that it does again. */
void zap_tp_fault(zap_link_t listener, const char* cause);

/* Lists the addresses, with their ports, at which a wildcard listener's devices take peers. Those
 * after the 16th are left out. */
zap_err_t zap_tp_rails(zap_link_t listener, const struct sockaddr_storage* addresses, size_t count);

/* Declares a listener's socket, or with -1 that it has none any more. If the application has kept
 * that socket, the plugin must close its own descriptor and do nothing else to the socket. */
void zap_tp_socket(zap_link_t listener, int fd);
bool zap_tp_socket_is_kept(zap_link_t listener);

/* Counts a peer's request on a pinned map. */
void zap_tp_served(zap_link_t link, zap_map_t map, uint64_t read_bytes, uint64_t written_bytes);

/* Returns once no thread uses the view, or can start to. */
void zap_tp_withdraw_view(struct zap_view* view);

/* Creates the link for a peer that has reached `listener`, and calls `start` to set it up. */
zap_err_t zap_tp_incoming(zap_link_t listener,
                          zap_err_t (*start)(zap_link_t link, void* argument, void** self),
                          void* argument);

/* Something that the peer sent. */
struct zap_notice {
  size_t size;           /* sizeof(struct zap_notice) */
  zap_event_type_t type; /* CONNECT_REQUEST, CONNECTED, REJECTED, RECV_COMPLETE or RENDEZVOUS */
  const void* data;      /* copied, unless it is what zap_tp_buffer() last returned */
  size_t length;
  uint64_t map_key; /* this member and the next three describe the map of a RENDEZVOUS */
  uint64_t map_address;
  uint64_t map_length;
  unsigned map_access;
};

/* Returns a buffer for the data of the next notice, or NULL if there is no memory. */
void* zap_tp_buffer(zap_link_t link, size_t length);

/* Reports what the peer sent. REJECTED ends the link. After CONNECT_REQUEST, the core's next call
 * on the link is answer() or stop(). */
void zap_tp_notify(zap_link_t link, const struct zap_notice* notice);

/* Completes an operation. Any order will do, as the core restores the order of submission. */
void zap_tp_complete(zap_link_t link, struct zap_op* op, zap_err_t status);

/* Ends the link, with ZAP_ERR_OK for an orderly end. Only the first call has an effect. The core
 * then calls stop(), and flushes the operations that have not completed. */
void zap_tp_end(zap_link_t link, zap_err_t status, const char* cause);

/* These functions are for transports that serve the peer's requests in software. zap_tp_grant()
 * returns a key for `map` that works only on this link, or 0 if there is no memory. zap_tp_lookup()
 * checks a request, and on success pins `*map`. A foreign key, or a range that wraps around, also
 * ends the link. */
uint32_t zap_tp_grant(zap_link_t link, zap_map_t map);
zap_err_t zap_tp_lookup(zap_link_t link, uint32_t key, uint64_t address, uint64_t length,
                        zap_access_t access, zap_map_t* map);

/* Like zap_tp_grant(), but the plugin chooses the key. `map` replaces any map that had that key. */
zap_err_t zap_tp_grant_as(zap_link_t link, zap_map_t map, uint32_t key);

/* Checks a peer's atomic operation as zap_tp_lookup() does, and performs it. */
zap_err_t zap_tp_serve_atomic(zap_link_t link, uint32_t key, uint64_t address,
                              struct zap_atomic* atomic);

/* Functions on local maps, for any thread */

unsigned zap_tp_map_access(zap_map_t map);

/* Returns a new descriptor for the map's sealed memfd, writable only if peers may write the map.
 * Returns -1 unless the map covers a whole allocation from zap_alloc() and lets peers read. */
int zap_tp_open_memory(zap_map_t map);

/* Returns the length of the longest map that gives peers a right, rounded up to a power of two. */
uint64_t zap_tp_longest_map(void);

/* The last zap_unmap() waits for pins, so hold one only across a copy or a call that does not
 * block. Pinning fails once the map is unmapped. */
bool zap_tp_pin(zap_map_t map);
void zap_tp_unpin(zap_map_t map);

/* A hook withdraws something that refers to a map's memory. The last zap_unmap() calls `run` when
 * no pin is left and the memory is still valid, newest hook first. If zap_tp_unhook() comes first,
 * it calls `run` instead, so `run` is called exactly once. `run` must not call the functions of
 * this section on the same map. */
struct zap_hook {
  void (*run)(struct zap_hook* hook);
  const void* owner;
  void* reserved[3];
};

/* A hook keeps the map's handle valid until zap_tp_unhook(), which the plugin must call. A hook
 * that has an owner can be found again, and runs after all hooks that have none. zap_tp_hook()
 * fails once the map is unmapped. */
bool zap_tp_hook(zap_map_t map, struct zap_hook* hook);
struct zap_hook* zap_tp_find_hook(zap_map_t map, const void* owner);
void zap_tp_unhook(zap_map_t map, struct zap_hook* hook);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
