/* Groups choose the threads that serve endpoints, and how those threads wait: zap_group_new(3). */
#ifndef ZAP_GROUP_H
#define ZAP_GROUP_H

#include <zap/ext.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Where a call takes a group, NULL stands for the library's own threads. */
typedef struct zap_group* zap_group_t;

enum zap_poll { ZAP_POLL_DEFAULT, ZAP_POLL_SLEEP, ZAP_POLL_ADAPTIVE, ZAP_POLL_BUSY };

/* Set `size`. Any other member that is zero takes its default. */
struct zap_group_options {
  size_t size;          /* sizeof(struct zap_group_options) */
  const char* cpus;     /* such as "2,4-7": each thread is bound to one CPU, in turn */
  const int* numa_node; /* the NUMA node on which the threads run and allocate memory */
  uint64_t queue_max;   /* overrides ZAP_QUEUE_MAX */
  unsigned queue_depth; /* the most operations in flight on a connection, from 8 to 4096 */
  unsigned threads;     /* by default, one thread for each of `cpus`, or else one thread */
  enum zap_poll poll;   /* overrides ZAP_POLL */
  unsigned passive;     /* 1 for no threads: a thread that waits runs the callbacks */
};

zap_err_t zap_group_new(zap_group_t* out, const struct zap_group_options* options);

/* Aborts the group's endpoints, and blocks until their last callbacks have returned. */
zap_err_t zap_group_free(zap_group_t group);

/* Creates an endpoint in the group. The connections that a listener accepts join its group. */
zap_err_t zap_group_new_ep(zap_ep_t* out, zap_group_t group, zap_t transport, zap_cb_fn_t callback);

bool zap_group_is_passive(zap_group_t group);

/* Returns whether this thread is in a callback of the group, where it cannot wait for the group. */
bool zap_group_is_current(zap_group_t group);

/* These two functions run the callbacks of a passive group: the first until the group has done some
 * work, and the second until `done` returns true. Both return ZAP_ERR_TIMEOUT once `timeout_ms` has
 * passed. A negative timeout waits without a limit. */

zap_err_t zap_group_progress(zap_group_t group, int timeout_ms);
zap_err_t zap_group_wait(zap_group_t group, bool (*done)(void* context), void* context,
                         int timeout_ms);

/* Makes zap_group_progress() return. */
void zap_group_wake(zap_group_t group);

/* Returns a descriptor that is readable whenever zap_group_progress() should be called, or -1 if
 * the group is not passive. */
int zap_group_fd(zap_group_t group);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
