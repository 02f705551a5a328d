/* Endpoint groups: who makes the progress, where, and how it waits. See zap_group_new(3). */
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

/* Each member but `size` has a default, for which it is left as zero. */
struct zap_group_options {
  size_t size;          /* sizeof(struct zap_group_options) */
  const char* cpus;     /* such as "2,4-7": each thread is bound to one, in turn */
  const int* numa_node; /* where the threads run and allocate */
  uint64_t queue_max;   /* in place of ZAP_QUEUE_MAX */
  unsigned queue_depth; /* operations that a connection has under way, from 8 to 4096 */
  unsigned threads;     /* one for each of `cpus`, or else one */
  enum zap_poll poll;   /* in place of ZAP_POLL */
  unsigned passive;     /* 1 for no threads: whoever waits makes the progress */
};

zap_err_t zap_group_new(zap_group_t* out, const struct zap_group_options* options);

/* Blocks: it aborts the group's endpoints, and returns after their last callbacks. */
zap_err_t zap_group_free(zap_group_t group);

/* As zap_new(). The peers of a listener join its group. */
zap_err_t zap_group_new_ep(zap_ep_t* out, zap_group_t group, zap_t transport, zap_cb_fn_t callback);

bool zap_group_is_passive(zap_group_t group);

/* Whether this thread is in one of the group's callbacks, where it cannot wait for the group. */
bool zap_group_is_current(zap_group_t group);

/* For passive groups. These two run callbacks until something has happened, or until `done` says
 * so. Otherwise they return ZAP_ERR_TIMEOUT, which with a negative time is never. */

zap_err_t zap_group_progress(zap_group_t group, int timeout_ms);
zap_err_t zap_group_wait(zap_group_t group, bool (*done)(void* context), void* context,
                         int timeout_ms);

/* Counts as something that has happened. */
void zap_group_wake(zap_group_t group);

/* Readable whenever zap_group_progress() is due. -1 for an active group. */
int zap_group_fd(zap_group_t group);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
