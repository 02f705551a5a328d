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

/* What the `data` of an atomic operation points to. The operation has no `map`. A plugin is given
 * one only if it has ZAP_CAP_ATOMICS, and only for a map that it notified with this bit. */
enum { ZAP_TP_ACCESS_ATOMIC = 4 };

enum zap_atomic_kind { ZAP_ATOMIC_ADD, ZAP_ATOMIC_SWAP /* if the word is `expected` */ };

struct zap_atomic {
  uint64_t previous; /* the result */
  uint64_t operand;  /* what is added, or stored */
  uint64_t expected;
  enum zap_atomic_kind kind;
};

/* An operation that has passed the core's checks. The core owns it. */
struct zap_op {
  struct zap_op* next; /* the plugin's to use, from transmit() until completion */
  enum zap_op_kind kind;
  zap_map_t map;       /* the map that is shared, or that holds `data`; NULL for a plain send */
  unsigned char* data; /* for a share, its message. Pin `map` to touch what lies in it. */
  size_t length;
  uint64_t remote_key;
  uint64_t remote_address;
  uint64_t scratch[2]; /* the plugin's; starts as zeros */
};

/* Bits of zap_tp_watch() and of progress()'s `events`. */
enum { ZAP_TP_READABLE = 1, ZAP_TP_WRITABLE = 2, ZAP_TP_TIMER = 4 };

/* Bits of what progress() and transmit() return. */
enum {
  ZAP_TP_ALIVE = 1, /* the peer showed a sign of life */
  ZAP_TP_MORE = 2,  /* input is buffered: deliver the events so far, then call progress() again */
  ZAP_TP_ADVANCED = 4,  /* an operation got further, even if it did not complete */
  ZAP_TP_LINGERING = 8, /* after close(): all has left this process, but not reached the peer */
  ZAP_TP_AGAIN = 16     /* it stopped only to give other links a turn: call transmit() again */
};

/* A function that fails returns what zap_tp_error() returned. */
struct zap_transport {
  size_t size;           /* sizeof(struct zap_transport) */
  uint32_t version;      /* ZAP_TRANSPORT_VERSION */
  uint32_t capabilities; /* bits of enum zap_capability */
  const char* name;
  size_t max_message;
  const char* const* options; /* the address options that it takes, ending in NULL; or NULL */

  /* Each starts a link, without blocking, and stores the plugin's object for it in `*self`. The
   * address is a sockaddr_in, a sockaddr_in6 or, with ZAP_CAP_PATHS, a sockaddr_un. */
  zap_err_t (*listen)(zap_link_t link, const struct sockaddr* address, socklen_t len, void** self);
  zap_err_t (*connect)(zap_link_t link, const struct sockaddr* address, socklen_t len,
                       const void* data, size_t data_len, void** self);

  /* Accepts or rejects a reported request. After a failed accept, a reject must still work. */
  zap_err_t (*answer)(void* self, bool accept, const void* data, size_t data_len);

  /* Optional: refuses or prepares an operation before it is queued. Unlike every other function
   * it runs on the submitting thread *beside* other calls, stop() included. */
  zap_err_t (*admit)(void* self, struct zap_op* op);

  /* Queues a list of operations, which may be empty, and sends all that can go now. */
  unsigned (*transmit)(void* self, struct zap_op* ops);

  /* Takes in a bounded amount of what has arrived. With `fd` -1 it is the timer, a poll that may
   * find nothing, or (with no `events`) the call that ZAP_TP_MORE asked for, which must take in
   * only what is buffered. */
  unsigned (*progress)(void* self, int fd, unsigned events);

  /* Optional, and never called on a listener: makes the next arrival signal a watched
   * descriptor. The core polls once more before it sleeps. NULL if the descriptors always tell. */
  void (*arm)(void* self);

  /* Sends what is queued, then calls zap_tp_end() once it is safe for the process to exit. */
  void (*close)(void* self);

  /* Lets go of the peer, of every operation and of every map. Only admit() and destroy() follow. */
  void (*stop)(void* self);
  void (*destroy)(void* self);

  /* Optional: the default is ZAP_LINK_SOCK. */
  enum zap_link_type (*link_type)(const struct sockaddr* destination, size_t len);

  /* Optional: reports this host's devices and faults, as zap_inspect(3) describes. */
  zap_err_t (*inspect)(zap_finding_fn_t report, void* context);

  /* Optional: a new mapping of the whole of a peer's map, which the core will munmap(); or NULL.
   * It takes the key and the length that the map was notified with. */
  void* (*attach)(void* self, uint64_t map_key, uint64_t map_length);
};

/* The one symbol that zap_<name>.so exports. */
const struct zap_transport* zap_plugin(void);

/* Anywhere */

enum zap_log_level { ZAP_LOG_ERROR = 1, ZAP_LOG_WARN, ZAP_LOG_INFO, ZAP_LOG_DEBUG };

/* Sets zap_last_error(), and returns `status`. */
zap_err_t zap_tp_error(zap_err_t status, const char* cause);
void zap_tp_log(enum zap_log_level level, const char* text);

/* The value of the index-th `name=` in the link's address (or its listener's), or NULL. */
const char* zap_tp_option(zap_link_t link, const char* name, size_t index);

/* In milliseconds: how long a silent peer may go unnoticed, and how long a handshake may take. The
 * core enforces the second, except on a peer that has no link yet. */
unsigned zap_tp_peer_timeout_ms(zap_link_t link);
unsigned zap_tp_handshake_timeout_ms(zap_link_t link);

/* The most operations to have under way, or 0 to leave that to the plugin. */
unsigned zap_tp_queue_depth(zap_link_t link);

/* During a call on the link */

/* Level-triggered, for up to three descriptors. 0 ends a watch, and so does stop(). */
zap_err_t zap_tp_watch(zap_link_t link, int fd, unsigned events);

/* Asks for one progress() with ZAP_TP_TIMER, in place of any earlier request. */
void zap_tp_timer(zap_link_t link, unsigned milliseconds);

/* Records the two ends; either may be NULL. */
void zap_tp_names(zap_link_t link, const struct sockaddr* local, const struct sockaddr* remote);

/* During connect(): the name that the address was looked up from, or NULL. */
const char* zap_tp_host(zap_link_t link);

/* Records who the peer has been proved to be, before CONNECT_REQUEST or CONNECTED is notified. */
zap_err_t zap_tp_identify(zap_link_t link, const char* identity);

/* For a listener: makes the link of a peer that has arrived, and has `start` set it up. */
zap_err_t zap_tp_incoming(zap_link_t listener,
                          zap_err_t (*start)(zap_link_t link, void* argument, void** self),
                          void* argument);

/* Something that the peer sent. */
struct zap_notice {
  size_t size;           /* sizeof(struct zap_notice) */
  zap_event_type_t type; /* CONNECT_REQUEST, CONNECTED, REJECTED, RECV_COMPLETE or RENDEZVOUS */
  const void* data;      /* copied, unless it is what zap_tp_buffer() last returned */
  size_t length;
  uint64_t map_key; /* the rest describes the map of a RENDEZVOUS */
  uint64_t map_address;
  uint64_t map_length;
  unsigned map_access;
};

/* Room for the data of the next notice, or NULL if there is no memory. */
void* zap_tp_buffer(zap_link_t link, size_t length);

/* REJECTED ends the link. After CONNECT_REQUEST, no call comes before answer() or stop(). */
void zap_tp_notify(zap_link_t link, const struct zap_notice* notice);

/* In any order: the core puts completions back in the order of submission. */
void zap_tp_complete(zap_link_t link, struct zap_op* op, zap_err_t status);

/* Ends the link, with ZAP_ERR_OK if it ended in good order. The first call wins. The core then
 * calls stop() and flushes what has not completed. */
void zap_tp_end(zap_link_t link, zap_err_t status, const char* cause);

/* For transports that serve the peer's requests in software: a key for `map` on this link alone
 * (0 if there is no memory), and the check of a request. On success `*map` is pinned. A foreign
 * key or a range that wraps around also ends the link. */
uint32_t zap_tp_grant(zap_link_t link, zap_map_t map);
zap_err_t zap_tp_lookup(zap_link_t link, uint32_t key, uint64_t address, uint64_t length,
                        zap_access_t access, zap_map_t* map);

/* The same under a key that the plugin has chosen, in place of any map that had it. */
zap_err_t zap_tp_grant_as(zap_link_t link, zap_map_t map, uint32_t key);

/* Checks a peer's atomic operation in the same way, and carries it out. */
zap_err_t zap_tp_serve_atomic(zap_link_t link, uint32_t key, uint64_t address,
                              struct zap_atomic* atomic);

/* Local maps, from any thread */

unsigned zap_tp_map_access(zap_map_t map);

/* If the map is the whole of a zap_alloc(): a new descriptor of its sealed memfd, which can write
 * only if the map lets peers write. Otherwise, or if the map does not let them read, -1. */
int zap_tp_open_memory(zap_map_t map);

/* The length of the longest that gives peers any right, rounded up to a power of two. */
uint64_t zap_tp_longest_map(void);

/* The last zap_unmap() waits for pins, so hold one only across a copy or a call that does not
 * block. Pinning fails once the map is unmapped. */
bool zap_tp_pin(zap_map_t map);
void zap_tp_unpin(zap_map_t map);

/* Withdraws something that refers to a map's memory. `run` is called exactly once: by the last
 * zap_unmap(), newest hook first, with no pin left and the memory still valid; or by
 * zap_tp_unhook(), if that comes first. It must not call these functions on the same map. */
struct zap_hook {
  void (*run)(struct zap_hook* hook);
  const void* owner;
  void* reserved[3];
};

/* A hook keeps the map's handle valid until zap_tp_unhook(), which must follow. One with an owner
 * can be found again, and runs after all those without. Hooking fails once the map is unmapped. */
bool zap_tp_hook(zap_map_t map, struct zap_hook* hook);
struct zap_hook* zap_tp_find_hook(zap_map_t map, const void* owner);
void zap_tp_unhook(zap_map_t map, struct zap_hook* hook);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
