// The seam is libibverbs' own interface: the test program exports these functions, so the plugin
// calls them first. The contexts that librdmacm opens are left alone.
#include "test/harness/device_mask.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <map>
#include <mutex>
#include <span>

#if ZAP_HAVE_RDMA
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#endif

namespace libzap::test {
namespace {

std::mutex mutex;
DeviceMask::Limits current;

void set_limits(const DeviceMask::Limits& limits);

}  // namespace

DeviceMask::DeviceMask(const Limits& limits) {
  doorbells = requests = signalled = atomics = refused_request = 0;
  next_event = -1;
  set_limits(limits);
}

DeviceMask::~DeviceMask() { set_limits({}); }

#if !ZAP_HAVE_RDMA
namespace {
void set_limits(const DeviceMask::Limits& limits) {
  const std::lock_guard lock(mutex);
  current = limits;
}
}  // namespace
#else
namespace {

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

std::atomic<decltype(ibv_context_ops::post_send)> real_post_send;
std::atomic<decltype(verbs_context::query_port)> real_query_port;
std::atomic<ibv_qp*> newest_queue_pair;

// The plugin makes a queue pair and then connects or accepts with it, on one thread.
thread_local ibv_qp* this_threads_queue_pair;
std::map<const rdma_cm_id*, ibv_qp*> queue_pairs;

void remember_queue_pair(const rdma_cm_id* id) {
  const std::lock_guard lock(mutex);
  queue_pairs.erase(id);
  if (id->qp == nullptr && current.iwarp) {
    queue_pairs[id] = this_threads_queue_pair;
  }
}

ibv_qp* iwarp_queue_pair(const rdma_cm_id* id) {
  const std::lock_guard lock(mutex);
  return current.iwarp ? queue_pairs[id] : nullptr;
}

void move_as_the_kernel_would(rdma_cm_id* id, ibv_qp* qp, ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = IBV_QP_STATE;
  EXPECT_TRUE(state == IBV_QPS_ERR || rdma_init_qp_attr(id, &attributes, &mask) == 0);
  EXPECT_EQ(ibv_modify_qp(qp, &attributes, mask), 0);
}

void set_limits(const DeviceMask::Limits& limits) {
  const std::lock_guard lock(mutex);
  if (limits.iwarp != current.iwarp) {
    int count = 0;
    ibv_device** devices = ibv_get_device_list(&count);
    for (ibv_device* device : std::span(devices, devices == nullptr ? 0 : count)) {
      device->transport_type = limits.iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    }
    if (devices != nullptr) {
      ibv_free_device_list(devices);
    }
  }
  current = limits;
}

int post_send(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused);

DeviceMask::Limits limits_of(const ibv_context* context) {
  const std::lock_guard lock(mutex);
  return context->ops.post_send == post_send ? current : DeviceMask::Limits{};
}

template <typename T, typename Limit>
void lower(T& value, Limit limit) {
  value = limit == 0 ? value : limit;
}

int post_send(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  const DeviceMask::Limits limits = limits_of(qp->context);
  ++DeviceMask::doorbells;
  for (ibv_send_wr** link = &chain; *link != nullptr; link = &(*link)->next) {
    const ibv_send_wr& request = **link;
    if (++DeviceMask::requests == DeviceMask::refused_request) {
      ibv_send_wr* rest = std::exchange(*link, nullptr);
      real_post_send.load()(qp, chain, refused);
      *refused = rest;
      return ENOMEM;
    }
    if (request.opcode == IBV_WR_BIND_MW && request.bind_mw.bind_info.length > 1UL << 31) {
      return EOPNOTSUPP;  // as mlx5 does
    }
    DeviceMask::atomics +=
        request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP
            ? 1
            : 0;
    DeviceMask::signalled += (request.send_flags & IBV_SEND_SIGNALED) != 0 ? 1 : 0;
    EXPECT_TRUE(limits.inline_data || (request.send_flags & IBV_SEND_INLINE) == 0);
    EXPECT_TRUE(limits.longest_transfer == 0 || request.num_sge == 0 ||
                request.sg_list->length <= limits.longest_transfer);
  }
  return real_post_send.load()(qp, chain, refused);
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes, size_t size) {
  const int error = real_query_port.load()(context, port, attributes, size);
  lower(attributes->max_msg_sz, limits_of(context).longest_transfer);
  return error;
}

}  // namespace

extern "C" {

ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context = REAL(ibv_open_device)(device);
  if (Dl_info caller{}; context != nullptr && dladdr(__builtin_return_address(0), &caller) != 0 &&
                        std::string_view(caller.dli_fname).ends_with("zap_rdma.so")) {
    real_post_send = std::exchange(context->ops.post_send, post_send);
    real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
  }
  return context;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int error = REAL(ibv_query_device)(context, device_attr);
  const DeviceMask::Limits limits = limits_of(context);
  device_attr->device_cap_flags &= limits.windows ? ~0U : ~unsigned{IBV_DEVICE_MEM_WINDOW_TYPE_2B};
  device_attr->atomic_cap =
      limits.global_atomics ? IBV_ATOMIC_GLOB : std::min(device_attr->atomic_cap, IBV_ATOMIC_HCA);
  lower(device_attr->max_qp_wr, limits.queue_depth);
  lower(device_attr->max_qp_rd_atom, limits.read_depth);
  lower(device_attr->max_qp_init_rd_atom, limits.read_depth);
  lower(device_attr->max_mr_size, limits.longest_registration);
  return error;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const DeviceMask::Limits limits = limits_of(pd->context);
  const ibv_qp_cap wanted = qp_init_attr->cap;
  const int depth = static_cast<int>(std::max(wanted.max_send_wr, wanted.max_recv_wr));
  if ((!limits.inline_data && wanted.max_inline_data > 0) ||
      (limits.queue_depth != 0 && depth > limits.queue_depth)) {
    errno = EINVAL;
    return nullptr;
  }
  ibv_qp* qp = newest_queue_pair = this_threads_queue_pair = REAL(ibv_create_qp)(pd, qp_init_attr);
  qp_init_attr->cap = wanted;  // the real device rounds up
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const int depth = limits_of(qp->context).read_depth;
  if (depth != 0 &&
      std::cmp_greater(std::max(attr->max_rd_atomic, attr->max_dest_rd_atomic), depth)) {
    return EINVAL;
  }
  return REAL(ibv_modify_qp)(qp, attr, attr_mask);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  DeviceMask::last_registration_flags = access;
  return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): it is what ibv_query_gid_table() calls.
ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
  const ssize_t count =
      REAL(_ibv_query_gid_table)(context, entries, max_entries, flags, entry_size);
  if (count <= 0 || !limits_of(context).roce_v1 || 2 * static_cast<size_t>(count) > max_entries) {
    return count;
  }
  std::copy_n(entries, count, entries + count);
  for (ibv_gid_entry& entry : std::span(entries, count)) {
    entry.gid_index += DeviceMask::kRoceV1Offset;
    entry.gid_type = IBV_GID_TYPE_ROCE_V1;
  }
  return 2 * count;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (const int type = DeviceMask::next_event.exchange(-1); type >= 0) {
    event->element.qp = newest_queue_pair;
    event->event_type = static_cast<ibv_event_type>(type);
    return 0;
  }
  return REAL(ibv_get_async_event)(context, event);
}

// The kernel has not counted an event that was made up above.
void ibv_ack_async_event(ibv_async_event* event) {
  if (event->event_type != IBV_EVENT_QP_FATAL) {
    REAL(ibv_ack_async_event)(event);
  }
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  remember_queue_pair(id);
  return REAL(rdma_connect)(id, conn_param);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  remember_queue_pair(id);
  return REAL(rdma_accept)(id, conn_param);
}

// On iWARP the kernel readies the active side's queue pair itself, and flushes it at a disconnect.
int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const int result = REAL(rdma_get_cm_event)(channel, event);
  ibv_qp* qp = result == 0 ? iwarp_queue_pair((*event)->id) : nullptr;
  if (qp != nullptr && (*event)->event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      move_as_the_kernel_would((*event)->id, qp, state);
    }
    rdma_establish((*event)->id);
    (*event)->event = RDMA_CM_EVENT_ESTABLISHED;
  } else if (qp != nullptr && (*event)->event == RDMA_CM_EVENT_DISCONNECTED) {
    move_as_the_kernel_would((*event)->id, qp, IBV_QPS_ERR);
  }
  return result;
}

}  // extern "C"
#endif

}  // namespace libzap::test
