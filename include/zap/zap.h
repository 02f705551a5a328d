/* Connections, messages and one-sided reads and writes: the zap interface of LDMS, with the same
 * values and layouts. zap(7) is the overview, and every call has a page in section 3. */
/* NOLINTBEGIN(bugprone-reserved-identifier): LDMS's sources know these guards by name. */
#ifndef __ZAP_H__
#define __ZAP_H__
/* NOLINTEND(bugprone-reserved-identifier) */

/* LDMS's sources rely on this header to include all of the following headers. */
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <time.h>

#ifdef __has_include
#if __has_include(<ovis_thrstats/ovis_thrstats.h>)
#include <ovis_thrstats/ovis_thrstats.h>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ZAP_MAX_TRANSPORT_NAME_LEN 16
#define ZAP_EVENT_BAD (-1)
#define ZAP_EP_PRIO_NORMAL 0
#define ZAP_EP_PRIO_HIGH 1

/* A `type *` that addresses `offset` bytes past `pointer`. */
#define zap_ptr_(type, pointer, offset) ((type*)((char*)(pointer) + (offset)))

typedef struct zap* zap_t;
typedef struct zap_ep* zap_ep_t;
typedef struct zap_map* zap_map_t;
typedef struct zap_thrstat* zap_thrstat_t;

enum zap_type { ZAP_SOCK, ZAP_RDMA, ZAP_UGNI, ZAP_FABRIC, ZAP_LAST };

enum zap_link_type {
  ZAP_LINK_ERROR = 0,
  ZAP_LINK_SOCK = 1,
  ZAP_LINK_RDMA_IB = 0x10000,
  ZAP_LINK_RDMA_IW = 0x10001,
  ZAP_LINK_UGNI = 0x20000,
  ZAP_LINK_FABRIC = 0x30000
};

/* In C++, an enumeration needs a fixed type to hold the values of ext.h and of later releases. */
#ifdef __cplusplus
#define ZAP_OPEN_ENUM(name) enum name : int
#else
#define ZAP_OPEN_ENUM(name) enum name
#endif

typedef ZAP_OPEN_ENUM(zap_event_type) {
  ZAP_EVENT_CONNECT_REQUEST = 1,
  ZAP_EVENT_CONNECT_ERROR,
  ZAP_EVENT_CONNECTED,
  ZAP_EVENT_REJECTED,
  ZAP_EVENT_DISCONNECTED,
  ZAP_EVENT_RECV_COMPLETE,
  ZAP_EVENT_READ_COMPLETE,
  ZAP_EVENT_WRITE_COMPLETE,
  ZAP_EVENT_RENDEZVOUS,
  ZAP_EVENT_SEND_MAPPED_COMPLETE,
  ZAP_EVENT_SEND_COMPLETE,
  ZAP_EVENT_LAST
} zap_event_type_t;

typedef enum zap_ep_state {
  ZAP_EP_INIT,
  ZAP_EP_LISTENING,
  ZAP_EP_ACCEPTING,
  ZAP_EP_CONNECTING,
  ZAP_EP_CONNECTED,
  ZAP_EP_PEER_CLOSE,
  ZAP_EP_CLOSE,
  ZAP_EP_ERROR
} zap_ep_state_t;

/* The rights that a peer has to a map. Combine the two rights with a bitwise OR. */
typedef enum zap_access { ZAP_ACCESS_NONE, ZAP_ACCESS_WRITE, ZAP_ACCESS_READ } zap_access_t;

typedef enum zap_map_type { ZAP_MAP_LOCAL = 1, ZAP_MAP_REMOTE } zap_map_type_t;

typedef ZAP_OPEN_ENUM(zap_err_e) {
  ZAP_ERR_OK,
  ZAP_ERR_PARAMETER,
  ZAP_ERR_TRANSPORT,
  ZAP_ERR_ENDPOINT,
  ZAP_ERR_ADDRESS,
  ZAP_ERR_ROUTE,
  ZAP_ERR_MAPPING,
  ZAP_ERR_RESOURCE,
  ZAP_ERR_BUSY,
  ZAP_ERR_NO_SPACE,
  ZAP_ERR_INVALID_MAP_TYPE,
  ZAP_ERR_CONNECT,
  ZAP_ERR_NOT_CONNECTED,
  ZAP_ERR_HOST_UNREACHABLE,
  ZAP_ERR_LOCAL_LEN,
  ZAP_ERR_LOCAL_OPERATION,
  ZAP_ERR_LOCAL_PERMISSION,
  ZAP_ERR_REMOTE_MAP,
  ZAP_ERR_REMOTE_LEN,
  ZAP_ERR_REMOTE_PERMISSION,
  ZAP_ERR_REMOTE_OPERATION,
  ZAP_ERR_RETRY_EXCEEDED,
  ZAP_ERR_TIMEOUT,
  ZAP_ERR_FLUSH,
  ZAP_ERR_NOT_SUPPORTED,
  ZAP_ERR_LAST
} zap_err_t;

#undef ZAP_OPEN_ENUM

/* The event and its data belong to the library, and last until the callback returns. */
typedef struct zap_event {
  zap_event_type_t type;
  zap_err_t status;
  zap_map_t map;       /* RENDEZVOUS: a new remote map, which the application unmaps */
  unsigned char* data; /* writable, and aligned to 8 bytes */
  size_t data_len;
  void* context;      /* completions: the context that the operation was given */
  struct timespec ts; /* always zero */
  zap_ep_t ep;
}* zap_event_t;

typedef struct zap_mem_info {
  void* start;
  size_t len;
}* zap_mem_info_t;

typedef void (*zap_cb_fn_t)(zap_ep_t ep, zap_event_t event);
typedef zap_mem_info_t (*zap_mem_info_fn_t)(void);

/* Transports: zap_get(3) */

zap_t zap_get(const char* name, zap_mem_info_fn_t mem_info);
size_t zap_max_msg(zap_t transport);
int zap_term(zap_t transport, int timeout_sec);

/* Errors and names: zap_err_str(3) */

enum zap_err_e zap_errno2zerr(int error);
int zap_zerr2errno(zap_err_t error);
const char* zap_event_str(enum zap_event_type type);

static inline const char* zap_err_str(enum zap_err_e error) {
  static const char* const names[] = {
      "ZAP_ERR_OK",
      "ZAP_ERR_PARAMETER",
      "ZAP_ERR_TRANSPORT",
      "ZAP_ERR_ENDPOINT",
      "ZAP_ERR_ADDRESS",
      "ZAP_ERR_ROUTE",
      "ZAP_ERR_MAPPING",
      "ZAP_ERR_RESOURCE",
      "ZAP_ERR_BUSY",
      "ZAP_ERR_NO_SPACE",
      "ZAP_ERR_INVALID_MAP_TYPE",
      "ZAP_ERR_CONNECT",
      "ZAP_ERR_NOT_CONNECTED",
      "ZAP_ERR_HOST_UNREACHABLE",
      "ZAP_ERR_LOCAL_LEN",
      "ZAP_ERR_LOCAL_OPERATION",
      "ZAP_ERR_LOCAL_PERMISSION",
      "ZAP_ERR_REMOTE_MAP",
      "ZAP_ERR_REMOTE_LEN",
      "ZAP_ERR_REMOTE_PERMISSION",
      "ZAP_ERR_REMOTE_OPERATION",
      "ZAP_ERR_RETRY_EXCEEDED",
      "ZAP_ERR_TIMEOUT",
      "ZAP_ERR_FLUSH",
      "ZAP_ERR_NOT_SUPPORTED",
      "ZAP_ERR_LAST",
      "ZAP_ERR_EXISTS", /* this code and the later ones are defined in ext.h */
      "ZAP_ERR_CONFLICT",
      "ZAP_ERR_LAPSED",
      "ZAP_ERR_INTERRUPTED",
  };
  return (unsigned)error < sizeof names / sizeof *names ? names[error] : "ZAP_ERR_UNKNOWN";
}

/* Endpoints: zap_new(3) */

zap_ep_t zap_new(zap_t transport, zap_cb_fn_t callback);
void zap_free(zap_ep_t ep);
void zap_get_ep(zap_ep_t ep, const char* name, const char* fn_name, int line_no);
void zap_put_ep(zap_ep_t ep, const char* name, const char* fn_name, int line_no);
void* zap_get_ucontext(zap_ep_t ep);
void zap_set_ucontext(zap_ep_t ep, void* context);
void zap_set_priority(zap_ep_t ep, int priority);

/* The state of an endpoint: zap_ep_state(3) */

zap_ep_state_t zap_ep_state(zap_ep_t ep);
int zap_ep_connected(zap_ep_t ep);
int zap_ep_closed(zap_ep_t ep);
int zap_ep_listening(zap_ep_t ep);
zap_err_t zap_get_name(zap_ep_t ep, struct sockaddr* local, struct sockaddr* remote,
                       socklen_t* len);
enum zap_link_type zap_ep_link_type(zap_ep_t ep, struct sockaddr* destination, size_t len);
pthread_t zap_ep_thread(zap_ep_t ep);
pid_t zap_ep_thread_id_get(zap_ep_t ep);
uint64_t zap_ep_sq_sz(zap_ep_t ep);

/* Connections: zap_listen(3), zap_connect(3), zap_close(3) */

zap_err_t zap_listen(zap_ep_t ep, struct sockaddr* address, socklen_t len);
zap_err_t zap_accept(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len);
zap_err_t zap_accept2(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len, int pool);
zap_err_t zap_reject(zap_ep_t ep, char* data, size_t data_len);
zap_err_t zap_connect(zap_ep_t ep, struct sockaddr* address, socklen_t len, char* data,
                      size_t data_len);
zap_err_t zap_connect2(zap_ep_t ep, struct sockaddr* address, socklen_t len, char* data,
                       size_t data_len, int pool);
zap_err_t zap_connect_sync(zap_ep_t ep, struct sockaddr* address, socklen_t len, char* data,
                           size_t data_len);
zap_err_t zap_connect_by_name(zap_ep_t ep, const char* host, const char* port, char* data,
                              size_t data_len);
zap_err_t zap_close(zap_ep_t ep);

/* Maps: zap_map(3) */

zap_err_t zap_map(zap_map_t* out, void* address, size_t len, zap_access_t access);
zap_map_t zap_map_get(zap_map_t map);
zap_err_t zap_unmap(zap_map_t map);
char* zap_map_addr(zap_map_t map);
size_t zap_map_len(zap_map_t map);
zap_err_t zap_share(zap_ep_t ep, zap_map_t map, const char* msg, size_t msg_len);

/* Data: zap_send(3), zap_read(3) */

zap_err_t zap_send(zap_ep_t ep, void* buf, size_t len);
zap_err_t zap_send2(zap_ep_t ep, void* buf, size_t len, void* context);
zap_err_t zap_send_mapped(zap_ep_t ep, zap_map_t map, void* buf, size_t len, void* context);
zap_err_t zap_read(zap_ep_t ep, zap_map_t src_map, char* src, zap_map_t dst_map, char* dst,
                   size_t len, void* context);
zap_err_t zap_write(zap_ep_t ep, zap_map_t src_map, void* src, zap_map_t dst_map, void* dst,
                    size_t len, void* context);

/* Thread statistics: zap_thrstat(3) */

/* If LDMS's own header is installed, it declares the next two types. */
#ifndef __OVIS_THRSTATS_H__
typedef void (*ovis_thrstats_app_reset_fn)(void* context, struct timespec* now);

/* Timestamps are CLOCK_REALTIME, and durations are microseconds. */
struct ovis_thrstats_result {
  char* name;
  pid_t tid;
  uint64_t thread_id;
  int waiting;
  struct timespec start;
  struct timespec wait_start;
  struct timespec wait_end;
  uint64_t idle_tot;
  uint64_t active_tot;
  uint64_t dur_tot;
  uint64_t interval_us;
  uint64_t idle_us;
  uint64_t active_us;
  void* app_ctxt;
};
#endif

struct zap_thrstat_result_entry {
  struct ovis_thrstats_result res;
  uint64_t n_eps;
  uint64_t sq_sz;
  int pool_idx;
};

struct zap_thrstat_result {
  int count;
  __extension__ struct zap_thrstat_result_entry entries[0];
};

int zap_thrstat_ctxt_set(zap_ep_t ep, void* context, ovis_thrstats_app_reset_fn reset);
void* zap_thrstat_ctxt_get(zap_ep_t ep);
struct zap_thrstat_result* zap_thrstat_get_result(uint64_t interval_s);
void zap_thrstat_free_result(struct zap_thrstat_result* result);
void zap_thrstat_reset_all(struct timespec* now);
void zap_thrstat_reset(zap_thrstat_t stats, struct timespec* now);
zap_thrstat_t zap_thrstat_new(const char* name);
void zap_thrstat_free(zap_thrstat_t stats);
const char* zap_thrstat_get_name(zap_thrstat_t stats);
void zap_thrstat_wait_start(void* stats);
void zap_thrstat_wait_end(void* stats);
struct timespec* zap_ep_thrstat_wait_end(zap_ep_t ep);

static inline int64_t zap_timespec_diff_us(struct timespec* start, struct timespec* end) {
  const int64_t seconds = end->tv_sec - start->tv_sec;
  return (seconds * 1000000000 + (end->tv_nsec - start->tv_nsec)) / 1000;
}

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
