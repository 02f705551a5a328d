/* The client of zapd's named regions: zap-region(7). */
#ifndef ZAP_REGION_H
#define ZAP_REGION_H

#include <sys/uio.h>
#include <zap/group.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct zap_client* zap_client_t; /* a client of a daemon, which reconnects by itself */
typedef struct zap_region* zap_region_t; /* an open region */

/* Clients: zap_client_connect(3) */

/* Set `size`. Any other member that is zero takes its default. */
struct zap_client_options {
  size_t size; /* sizeof(struct zap_client_options) */
  zap_group_t group;
  const char* identity; /* the name of a key; zap-security(7) has the default */
  const char* key_file;
  void (*on_notice)(const char* text, void* context); /* reports fallbacks and reconnections */
  void* context;
  uint64_t timeout_ms; /* the longest wait without progress */
  void (*on_loss)(zap_err_t status, const char* cause, void* context); /* of a connection */
};

/* The addresses are tried in order. */
zap_err_t zap_client_connect(zap_client_t* out, const char* const* addresses, size_t count,
                             const struct zap_client_options* options);
void zap_client_free(zap_client_t client);

/* Returns the address at which the daemon last answered. */
const char* zap_client_address(zap_client_t client);

/* Identifies the run of the daemon that last answered, as in struct zap_region_hop. */
uint64_t zap_client_daemon(zap_client_t client);

/* One of the paths to a daemon, valid until the callback returns. Later releases may add members.
 */
struct zap_rail {
  const char* address;
  const char* cause;          /* why the rail is not in use, or "" */
  bool is_lead;               /* whether it carries the calls and the small operations */
  struct zap_traffic traffic; /* its part of the transfers that were striped */
};

typedef void (*zap_rail_fn_t)(const struct zap_rail* rail, void* context);

/* Reports each rail of the address at which the daemon last answered: zap-rails(7) */
zap_err_t zap_client_rails(zap_client_t client, zap_rail_fn_t report, void* context);

/* Gets the daemon's listeners, clients and rates as a JSON object. The caller must free() it. */
zap_err_t zap_client_status(zap_client_t client, char** json);

/* The members of a cluster: zap_client_members(3) */

/* Gets them as a JSON array. The caller must free() it. */
zap_err_t zap_client_members(zap_client_t client, char** json);

/* Moves all regions off a member and keeps new ones away, or with `drain` false ends that. */
zap_err_t zap_client_drain(zap_client_t client, const char* member, bool drain);

/* Giving up on this thread's blocking calls: zap_set_interrupt(3) */

struct zap_interrupt {
  bool (*check)(void* context); /* returns true to interrupt the call */
  void* context;
};

/* Returns the previous one. NULL stands for none. */
const struct zap_interrupt* zap_set_interrupt(const struct zap_interrupt* interrupt);

/* A daemon's regions: zap_region_create(3) */

enum zap_region_flag { ZAP_REGION_PERSIST = 1, ZAP_REGION_VERSIONED = 2 };

enum zap_region_version_flag { ZAP_REGION_VERSION_STALE = 1 };

/* One version of a versioned region. Before the first commit, the length and generation are 0. */
struct zap_region_version {
  uint64_t generation;
  uint64_t length;
  uint64_t checksum; /* a hash of the value: zap_region_load(3) */
  uint64_t time_ms;  /* when the value was first committed, in Unix time by that host's clock */
  uint64_t flags;
  uint64_t reserved[3]; /* zeros */
};

/* Set `size`. Any other member that is zero takes its default. `readers` and `writers` are lists of
 * identities and patterns that end in NULL. */
struct zap_region_options {
  size_t size; /* sizeof(struct zap_region_options) */
  uint64_t flags;
  const char* const* readers;
  const char* const* writers;
  uint64_t expire_ms; /* the daemon removes the region once it has gone unused for this long */
  uint64_t replicas;  /* in a cluster: how many members keep a versioned region */
  uint64_t shards;    /* in a cluster: over how many members a raw region is spread */
};

/* One of the regions through which a collected value has come. */
struct zap_region_hop {
  uint64_t daemon; /* a random number that identifies one run of the region's daemon */
  const char* region;
  const char* address; /* where the previous hop reaches that daemon; "" in the first hop */
};

/* What one client has of a region. */
struct zap_region_client {
  const char* identity;
  const char* address;
  uint64_t handles;
  uint64_t holds;
  uint64_t drafts;
};

/* The description of a region, valid until the callback returns. Later releases may add members. */
struct zap_region_info {
  const char* name;
  uint64_t size;
  uint64_t flags;
  uint64_t checkpoint_ms; /* when the last checkpoint began, in Unix time; 0 for none */
  unsigned access;        /* bits of zap_access_t: what this client may do */
  struct zap_region_version version;
  const char* source;                 /* where the region is collected from, or "" */
  const char* stale_cause;            /* why the region is stale, or "" */
  uint64_t series;                    /* changes whenever the generation numbers start again */
  const struct zap_region_hop* route; /* this region, then each source in turn */
  size_t route_length;
  uint64_t huge_bytes; /* how much of the region's memory is in huge pages */
  uint64_t expire_ms;
  uint64_t clock_ms; /* the present time, by the clock that gave the version its time_ms */
  const char* owner;
  const char* const* readers; /* both lists end in NULL */
  const char* const* writers;
  const struct zap_region_client* clients;
  size_t client_count;
  struct zap_traffic traffic; /* as far as the daemon sees it */
  const char* const* members; /* those that have it, the primary first; the list ends in NULL */
  uint64_t replicas;          /* how many it should have */
  uint64_t shards;
};

typedef void (*zap_region_info_fn_t)(const struct zap_region_info* info, void* context);

zap_err_t zap_region_create(zap_client_t client, const char* name, uint64_t size,
                            const struct zap_region_options* options);
zap_err_t zap_region_remove(zap_client_t client, const char* name);
zap_err_t zap_region_stat(zap_client_t client, const char* name, zap_region_info_fn_t report,
                          void* context);
zap_err_t zap_region_list(zap_client_t client, zap_region_info_fn_t report, void* context);

/* Changing a region: zap_region_resize(3). The lists end in NULL, and a list or `count` may be
 * NULL. */

zap_err_t zap_region_resize(zap_client_t client, const char* name, uint64_t size);
zap_err_t zap_region_rename(zap_client_t client, const char* name, const char* new_name);
zap_err_t zap_region_copy(zap_client_t client, const char* name, const char* new_name);
zap_err_t zap_region_grant(zap_client_t client, const char* name, const char* const* readers,
                           const char* const* writers);
zap_err_t zap_region_revoke(zap_client_t client, const char* name, const char* const* identities);
zap_err_t zap_region_remove_matching(zap_client_t client, const char* pattern, uint64_t* count);
zap_err_t zap_region_sync_all(zap_client_t client, uint64_t* count);

/* A region as a file of this host: zap_region_backup(3). If `name` is NULL, the restored region
 * gets the name in the file. */

zap_err_t zap_region_backup(zap_client_t client, const char* name, const char* path);
zap_err_t zap_region_restore(zap_client_t client, const char* path, const char* name,
                             zap_region_info_fn_t report, void* context);

/* Open regions: zap_region_open(3) */

/* A handle that is opened for writing can also read. */
zap_err_t zap_region_open(zap_region_t* out, zap_client_t client, const char* name,
                          zap_access_t access);
void zap_region_close(zap_region_t region);
uint64_t zap_region_size(zap_region_t region);
uint64_t zap_region_flags(zap_region_t region);

/* Returns once every write that had completed is on the daemon's disk. */
zap_err_t zap_region_sync(zap_region_t region);

/* Maps the region's memory into this process, over shm only. The pointer is valid until the handle
 * is closed, released or committed. */
zap_err_t zap_region_map(zap_region_t region, void** out);

/* Data: zap_region_read(3) */

zap_err_t zap_region_read(zap_region_t region, uint64_t offset, void* buf, size_t len);
zap_err_t zap_region_write(zap_region_t region, uint64_t offset, const void* buf, size_t len);

/* Reports the end of an asynchronous transfer. After a failure, zap_last_error() has the cause. */
typedef void (*zap_region_done_fn_t)(zap_err_t status, void* context);

/* `buf` must lie in `map`. If the call succeeds, the library calls `done` exactly once. */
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

/* Many ranges in one call: zap_region_readv(3). All are checked before any byte moves. */

struct zap_range {
  uint64_t offset;
  void* buf;
  size_t len;
};

/* `count` evenly spaced ranges of `len` bytes. A stride that is 0 stands for `len`. */
struct zap_strided {
  uint64_t offset; /* of the first range */
  void* buf;
  size_t len;
  size_t count;
  uint64_t stride; /* from the start of one range to the start of the next, in the region */
  size_t buf_stride;
};

zap_err_t zap_region_readv(zap_region_t region, const struct zap_range* ranges, size_t count);
zap_err_t zap_region_writev(zap_region_t region, const struct zap_range* ranges, size_t count);
zap_err_t zap_region_read_strided(zap_region_t region, const struct zap_strided* ranges);
zap_err_t zap_region_write_strided(zap_region_t region, const struct zap_strided* ranges);

/* Each buffer must lie in `map`. The calls copy `ranges`, of which there can be up to this many. */
#define ZAP_MAX_ASYNC_RANGES 1048576

zap_err_t zap_region_readv_async(zap_region_t region, zap_map_t map, const struct zap_range* ranges,
                                 size_t count, zap_region_done_fn_t done, void* context);
zap_err_t zap_region_writev_async(zap_region_t region, zap_map_t map,
                                  const struct zap_range* ranges, size_t count,
                                  zap_region_done_fn_t done, void* context);
zap_err_t zap_region_read_strided_async(zap_region_t region, zap_map_t map,
                                        const struct zap_strided* ranges, zap_region_done_fn_t done,
                                        void* context);
zap_err_t zap_region_write_strided_async(zap_region_t region, zap_map_t map,
                                         const struct zap_strided* ranges,
                                         zap_region_done_fn_t done, void* context);

/* Versioned regions: zap_region_load(3). Any pointer that receives a version may be NULL. */

#define ZAP_ANY_GENERATION UINT64_MAX

zap_err_t zap_region_peek(zap_region_t region, struct zap_region_version* out);

/* If the value does not fit, the call returns ZAP_ERR_LOCAL_LEN and `out` has its length. */
zap_err_t zap_region_load(zap_region_t region, void* buf, size_t capacity,
                          struct zap_region_version* out);

/* Returns ZAP_ERR_CONFLICT if the region's generation does not match `if_generation`. */
zap_err_t zap_region_store(zap_region_t region, const void* buf, size_t len, uint64_t if_generation,
                           struct zap_region_version* out);

/* The same for a value that is given in pieces, one after another. */
zap_err_t zap_region_storev(zap_region_t region, const struct iovec* pieces, size_t count,
                            uint64_t if_generation, struct zap_region_version* out);

/* Waits until the generation differs from `seen`. A negative timeout waits without a limit. */
zap_err_t zap_region_watch(zap_region_t region, uint64_t seen, int timeout_ms,
                           struct zap_region_version* out);

/* Makes the daemon pull a collected region from its source now. */
zap_err_t zap_region_pull(zap_region_t region, struct zap_region_version* out);

/* Keeping a copy of a value up to date: zap_region_refresh(3). A copy knows what its buffers hold,
 * so nothing else may write to them, unless it has ZAP_COPY_CHECKED. */

typedef struct zap_copy* zap_copy_t;

enum zap_copy_flag {
  ZAP_COPY_FILLED = 1, /* the buffers may already hold much of the value */
  ZAP_COPY_CHECKED = 2 /* each refresh hashes the buffers, as the program may have changed them */
};

zap_err_t zap_copy_new(zap_copy_t* out, void* buf, size_t capacity, unsigned flags);
zap_err_t zap_copy_new_ranges(zap_copy_t* out, const struct zap_range* ranges, size_t count,
                              unsigned flags);
void zap_copy_free(zap_copy_t copy);

/* Says that the bytes of a whole copy are now in another buffer, as after realloc(). */
zap_err_t zap_copy_move(zap_copy_t copy, void* buf, size_t capacity);

/* Brings the copy up to the current version, or to that of a hold. It fetches only what differs. */
zap_err_t zap_region_refresh(zap_region_t region, zap_copy_t copy, struct zap_region_version* out);

/* Returns the ranges that the last refresh changed. They are valid until the next one. */
const struct zap_range* zap_copy_changes(zap_copy_t copy, size_t* count);

/* Returns how many bytes all refreshes have fetched so far. Any thread may ask at any time. */
uint64_t zap_copy_moved_bytes(zap_copy_t copy);

/* Reading or writing a version in pieces: zap_region_hold(3). Use a hold or a draft like a raw
 * region, and close it with zap_region_close(). Both belong to the client session, so they survive
 * a reconnection: zap-region(7). */

zap_err_t zap_region_hold(zap_region_t* out, zap_region_t region,
                          struct zap_region_version* version);
zap_err_t zap_region_release(zap_region_t hold);

/* Maps a hold copy-on-write, over shm only. The caller must munmap() it before the hold ends. */
zap_err_t zap_region_map_private(zap_region_t hold, void** out);

zap_err_t zap_region_draft(zap_region_t* out, zap_region_t region, uint64_t if_generation);
zap_err_t zap_region_commit(zap_region_t draft, uint64_t length, struct zap_region_version* out);

/* Reports the parts of `buf` that may differ from what a hold or a draft has at `offset`. */
typedef void (*zap_range_fn_t)(const struct zap_range* range, void* context);
zap_err_t zap_region_diff(zap_region_t region, uint64_t offset, const void* buf, size_t len,
                          zap_range_fn_t report, void* context);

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
zap_err_t zap_region_refresh_async(zap_region_t region, zap_copy_t copy,
                                   struct zap_region_version* out, zap_region_done_fn_t done,
                                   void* context);

/* A buffer for the daemon to collect: zap_publish(3) */

typedef struct zap_publication* zap_publication_t;

enum zap_publish_flag {
  ZAP_PUBLISH_UNTIMED = 1,  /* do not pull the buffer at an interval */
  ZAP_PUBLISH_AT_OFFSET = 2 /* use offset_ms even if it is 0 */
};

/* Set `size`. Any other member that is zero takes its default. */
struct zap_publish_options {
  size_t size; /* sizeof(struct zap_publish_options) */
  uint64_t flags;
  uint64_t every_ms;  /* the interval between pulls; by default 1000 */
  uint64_t offset_ms; /* when to pull within each interval; by default derived from the name */
};

zap_err_t zap_publish(zap_publication_t* out, zap_client_t client, const char* name,
                      const void* buf, size_t size, const struct zap_publish_options* options);

/* Call these functions before and after each update of the buffer, from one thread at a time.
 * Neither makes a system call. */
void zap_publication_begin(zap_publication_t publication);
zap_err_t zap_publication_commit(zap_publication_t publication, size_t length);

/* Asks the daemon to pull the buffer, without waiting. */
zap_err_t zap_publication_notify(zap_publication_t publication);
void zap_publication_free(zap_publication_t publication);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
