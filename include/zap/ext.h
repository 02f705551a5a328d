/* What libzap adds to the interface of LDMS: error messages, addresses as text, peer identities,
 * memory for local peers, atomic operations, and inspection of the host. */
#ifndef ZAP_EXT_H
#define ZAP_EXT_H

#include <stdbool.h>
#include <stdint.h>
#include <zap/zap.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Returns the library's release, such as "1.0.0". */
const char* zap_version(void);

/* Returns a message with the cause of this thread's last failed call. In a callback, it returns
 * the cause of a terminal event or of a failed completion. The string is valid until the thread's
 * next failure. */
const char* zap_last_error(void);

/* Errors that only the calls on regions return: zap-region(7) */
#define ZAP_ERR_EXISTS ((zap_err_t)(ZAP_ERR_LAST + 1))   /* the name is taken */
#define ZAP_ERR_CONFLICT ((zap_err_t)(ZAP_ERR_LAST + 2)) /* the region is at another generation */
#define ZAP_ERR_LAPSED ((zap_err_t)(ZAP_ERR_LAST + 3))   /* a hold or a draft was taken back */
#define ZAP_ERR_INTERRUPTED ((zap_err_t)(ZAP_ERR_LAST + 4)) /* see zap_set_interrupt(3) */

/* Ends a connection without sending what is queued, and without waiting: zap_close(3). */
void zap_abort(zap_ep_t ep);

/* The capabilities that a transport declares: zap_get(3) */

enum zap_capability {
  ZAP_CAP_ISOLATION = 1,  /* a peer reaches only what was shared with it, with the rights given */
  ZAP_CAP_ENCRYPTION = 2, /* nothing crosses a network in the clear */
  ZAP_CAP_IDENTITY = 4,   /* zap_ep_peer_identity() can name a peer */
  ZAP_CAP_DIRECT = 8,     /* peers map memory from zap_alloc() */
  ZAP_CAP_PATHS = 16,     /* an address may be TRANSPORT:/PATH */
  ZAP_CAP_ATOMICS = 32,   /* zap_fetch_add() and zap_compare_swap() work between libzap peers */
  ZAP_CAP_WRITE_ACK = 64, /* a write completes only once its data is in the peer's memory */
  ZAP_CAP_REGISTRATION = 128 /* the first use of a map may register it with a device */
};

unsigned zap_capabilities(zap_t transport);

/* Returns the peer's verified identity, or "". The string is valid as long as the endpoint. */
const char* zap_ep_peer_identity(zap_ep_t ep);

/* Registering a local map with a connection's device before the map's first use: zap_map(3) */

enum zap_use { ZAP_USE_SHARE, ZAP_USE_READ_INTO, ZAP_USE_WRITE_FROM };

zap_err_t zap_register(zap_ep_t ep, zap_map_t map, enum zap_use use);

/* Waiting for the writes that a peer has given up on, where those can still arrive: zap_fence(3) */

bool zap_ep_needs_fence(zap_ep_t ep);
zap_err_t zap_fence(zap_ep_t ep, void* context);

/* Zero-filled memory that a peer on this host can map: zap_alloc(3) */

zap_err_t zap_alloc(void** out, size_t len);
zap_err_t zap_dealloc(void* memory);

/* Returns how many bytes of an allocation are in huge pages. */
size_t zap_huge_bytes(const void* memory);

/* These two pass an allocation to another program. The descriptor stays the allocation's, and
 * zap_alloc_adopt() takes over the one that it is given. */
int zap_alloc_descriptor(const void* memory);
zap_err_t zap_alloc_adopt(void** out, int descriptor);

/* Counting the bytes that this process serves to its peers: zap_traffic(3) */

struct zap_traffic {
  uint64_t read_bytes;
  uint64_t written_bytes;
};

void zap_ep_traffic(zap_ep_t ep, struct zap_traffic* out);

/* The library adds to `total` atomically, until the map is unmapped. */
void zap_map_count_traffic(zap_map_t map, struct zap_traffic* total);

/* Atomic operations on a 64-bit word of a peer's map: zap_fetch_add(3) */

/* The event that completes an atomic operation. Its data is the previous value, as a uint64_t. */
#define ZAP_EVENT_ATOMIC_COMPLETE ((zap_event_type_t)(ZAP_EVENT_LAST + 1))

zap_err_t zap_fetch_add(zap_ep_t ep, zap_map_t map, void* word, uint64_t addend, void* context);
zap_err_t zap_compare_swap(zap_ep_t ep, zap_map_t map, void* word, uint64_t expected,
                           uint64_t desired, void* context);

/* Addresses, written TRANSPORT:HOST:PORT[,option[=value]...]: zap_addr_parse(3) */

typedef struct zap_addr* zap_addr_t;

zap_err_t zap_addr_parse(zap_addr_t* out, const char* text);
void zap_addr_free(zap_addr_t address);
const char* zap_addr_transport(zap_addr_t address);
bool zap_addr_is_wildcard(zap_addr_t address);

/* An address can be several rails, joined by +. Returns the text of one, or NULL after the last. */
const char* zap_addr_rail(zap_addr_t address, size_t index);

/* Both functions block while they resolve a host name. */
zap_err_t zap_listen_addr(zap_ep_t ep, zap_addr_t address);
zap_err_t zap_connect_addr(zap_ep_t ep, zap_addr_t address, const void* data, size_t data_len);

/* Returns why a listener takes no peers at present, or "". The string is valid until this thread
 * calls the function again. */
const char* zap_listener_fault(zap_ep_t ep);

/* Returns the addresses of a wildcard listener's devices, as rails, or "". The string is valid
 * until this thread calls the function again. */
const char* zap_listener_rails(zap_ep_t ep);

/* Gives a descriptor of a listener's socket, which then outlives the listener: zap_listen(3) */
zap_err_t zap_listener_keep_socket(zap_ep_t ep, int* out);

/* These functions return the local or the remote address as text, or "" if there is none. The
 * string is valid until this thread calls the same function again. */
const char* zap_ep_local_addr(zap_ep_t ep);
const char* zap_ep_peer_addr(zap_ep_t ep);

/* Listing this host's transports, devices and faults: zap_inspect(3) */

/* Names and values alternate in `fields`, which ends in NULL. The array is valid until the callback
 * returns. */
typedef void (*zap_finding_fn_t)(const char* kind, const char* const* fields, void* context);

zap_err_t zap_inspect(const char* transport, zap_finding_fn_t report, void* context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
