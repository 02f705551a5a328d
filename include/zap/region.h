/* The client of zapd's named regions: zap-region(7). */
#ifndef ZAP_REGION_H
#define ZAP_REGION_H

#include <zap/group.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct zap_client* zap_client_t; /* a connection to a daemon, made again when it is lost */
typedef struct zap_region* zap_region_t; /* an open region */

/* Clients: zap_client_connect(3) */

/* Each member but `size` has a default, for which it is left as zero. */
struct zap_client_options {
  size_t size; /* sizeof(struct zap_client_options) */
  zap_group_t group;
  const char* identity; /* a key's name; without one, the transport says who this is */
  const char* key_file;
  void (*on_notice)(const char* text, void* context); /* of a fallback or a reconnection */
  void* context;
  uint64_t timeout_ms; /* the longest wait without progress */
};

/* The addresses are tried in order. */
zap_err_t zap_client_connect(zap_client_t* out, const char* const* addresses, size_t count,
                             const struct zap_client_options* options);
void zap_client_free(zap_client_t client);

/* The one that last answered. */
const char* zap_client_address(zap_client_t client);

/* The daemon's listeners, clients and rates, as a JSON object that the caller must free(). */
zap_err_t zap_client_status(zap_client_t client, char** json);

/* A daemon's regions: zap_region_create(3) */

enum zap_region_flag { ZAP_REGION_PERSIST = 1, ZAP_REGION_VERSIONED = 2 };

enum zap_region_version_flag { ZAP_REGION_VERSION_STALE = 1 };

/* One value of a versioned region. Before the first commit it is empty, and of generation 0. */
struct zap_region_version {
  uint64_t generation;
  uint64_t length;
  uint64_t checksum; /* XXH3, of 64 bits */
  uint64_t time_ms;  /* of its commit, in Unix time by the clock of the host that it came from */
  uint64_t flags;
  uint64_t reserved[3]; /* zeros */
};

/* As above. Each list of identities and patterns ends in NULL. */
struct zap_region_options {
  size_t size; /* sizeof(struct zap_region_options) */
  uint64_t flags;
  const char* const* readers;
  const char* const* writers;
};

/* One of the regions through which a collected value has come. */
struct zap_region_hop {
  uint64_t daemon; /* a random number for one run of a daemon */
  const char* region;
  const char* address; /* by which the hop before reaches that daemon; "" in the first */
};

/* It lasts until the function returns. Later releases may add members. */
struct zap_region_info {
  const char* name;
  uint64_t size;
  uint64_t flags;
  uint64_t checkpoint_ms; /* when the last one began, in Unix time; 0 for none */
  unsigned access;        /* bits of zap_access_t: what this client may do */
  struct zap_region_version version;
  const char* source;      /* what it is collected from, or "" */
  const char* stale_cause; /* or "" */
  uint64_t series;         /* while it stays the same, a generation never names two values */
  const struct zap_region_hop* route; /* this region, its source, that one's source, and so on */
  size_t route_length;
};

typedef void (*zap_region_info_fn_t)(const struct zap_region_info* info, void* context);

zap_err_t zap_region_create(zap_client_t client, const char* name, uint64_t size,
                            const struct zap_region_options* options);
zap_err_t zap_region_remove(zap_client_t client, const char* name);
zap_err_t zap_region_stat(zap_client_t client, const char* name, zap_region_info_fn_t report,
                          void* context);
zap_err_t zap_region_list(zap_client_t client, zap_region_info_fn_t report, void* context);

/* Open regions: zap_region_open(3) */

/* Whoever may write may also read. */
zap_err_t zap_region_open(zap_region_t* out, zap_client_t client, const char* name,
                          zap_access_t access);
void zap_region_close(zap_region_t region);
uint64_t zap_region_size(zap_region_t region);
uint64_t zap_region_flags(zap_region_t region);

/* Returns once every write that had completed is on the daemon's disk. */
zap_err_t zap_region_sync(zap_region_t region);

/* Over shm, a pointer straight into the region. It lasts until the handle is closed, released or
 * committed. */
zap_err_t zap_region_map(zap_region_t region, void** out);

/* Data: zap_region_read(3) */

zap_err_t zap_region_read(zap_region_t region, uint64_t offset, void* buf, size_t len);
zap_err_t zap_region_write(zap_region_t region, uint64_t offset, const void* buf, size_t len);

/* After a failure, zap_last_error() has the cause. */
typedef void (*zap_region_done_fn_t)(zap_err_t status, void* context);

/* `buf` lies in `map`. Unless the call fails, `done` is called once. */
zap_err_t zap_region_read_async(zap_region_t region, uint64_t offset, zap_map_t map, void* buf,
                                size_t len, zap_region_done_fn_t done, void* context);
zap_err_t zap_region_write_async(zap_region_t region, uint64_t offset, zap_map_t map,
                                 const void* buf, size_t len, zap_region_done_fn_t done,
                                 void* context);

/* ZAP_ERR_FLUSH means that the word may or may not have changed. `previous` may be NULL. */
zap_err_t zap_region_fetch_add(zap_region_t region, uint64_t offset, uint64_t addend,
                               uint64_t* previous);
zap_err_t zap_region_compare_swap(zap_region_t region, uint64_t offset, uint64_t expected,
                                  uint64_t desired, uint64_t* previous);

/* Versioned regions: zap_region_load(3). Each `out` that is a version may be NULL. */

#define ZAP_ANY_GENERATION UINT64_MAX

zap_err_t zap_region_peek(zap_region_t region, struct zap_region_version* out);

/* After ZAP_ERR_LOCAL_LEN, `out` has the length that did not fit. */
zap_err_t zap_region_load(zap_region_t region, void* buf, size_t capacity,
                          struct zap_region_version* out);

/* ZAP_ERR_CONFLICT if the generation is another. */
zap_err_t zap_region_store(zap_region_t region, const void* buf, size_t len, uint64_t if_generation,
                           struct zap_region_version* out);

/* Waits until the generation is not `seen`. A negative time never passes. */
zap_err_t zap_region_watch(zap_region_t region, uint64_t seen, int timeout_ms,
                           struct zap_region_version* out);

/* Has the daemon collect it now. */
zap_err_t zap_region_pull(zap_region_t region, struct zap_region_version* out);

/* A version in pieces: zap_region_hold(3). Both kinds of handle are used as a raw region is, and
 * must be closed in the end. */

zap_err_t zap_region_hold(zap_region_t* out, zap_region_t region,
                          struct zap_region_version* version);
zap_err_t zap_region_release(zap_region_t hold);

zap_err_t zap_region_draft(zap_region_t* out, zap_region_t region, uint64_t if_generation);
zap_err_t zap_region_commit(zap_region_t draft, uint64_t length, struct zap_region_version* out);

/* The asynchronous forms of the calls above: zap_region_open_async(3). Unless the call itself
 * fails, `done` is called once, on an I/O thread. */

zap_err_t zap_client_connect_async(zap_client_t* out, const char* const* addresses, size_t count,
                                   const struct zap_client_options* options,
                                   zap_region_done_fn_t done, void* context);
zap_err_t zap_region_list_async(zap_client_t client, zap_region_info_fn_t report,
                                zap_region_done_fn_t done, void* context);
zap_err_t zap_region_stat_async(zap_client_t client, const char* name, zap_region_info_fn_t report,
                                zap_region_done_fn_t done, void* context);
zap_err_t zap_region_open_async(zap_region_t* out, zap_client_t client, const char* name,
                                zap_access_t access, zap_region_done_fn_t done, void* context);
zap_err_t zap_region_peek_async(zap_region_t region, struct zap_region_version* out,
                                zap_region_done_fn_t done, void* context);
zap_err_t zap_region_load_async(zap_region_t region, void* buf, size_t capacity,
                                struct zap_region_version* out, zap_region_done_fn_t done,
                                void* context);

/* A buffer for the daemon to collect: zap_publish(3) */

typedef struct zap_publication* zap_publication_t;

enum zap_publish_flag {
  ZAP_PUBLISH_UNTIMED = 1,  /* it is pulled only on a notice or on demand */
  ZAP_PUBLISH_AT_OFFSET = 2 /* offset_ms holds even if it is 0 */
};

/* Each member but `size` has a default, for which it is left as zero. */
struct zap_publish_options {
  size_t size; /* sizeof(struct zap_publish_options) */
  uint64_t flags;
  uint64_t every_ms;  /* by default 1000 */
  uint64_t offset_ms; /* after each multiple of that in Unix time; by default, by the name's hash */
};

zap_err_t zap_publish(zap_publication_t* out, zap_client_t client, const char* name,
                      const void* buf, size_t size, const struct zap_publish_options* options);

/* Around each update, from one thread at a time. Neither makes a system call. */
void zap_publication_begin(zap_publication_t publication);
zap_err_t zap_publication_commit(zap_publication_t publication, size_t length);

/* Asks for a pull, without waiting. */
zap_err_t zap_publication_notify(zap_publication_t publication);
void zap_publication_free(zap_publication_t publication);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
