// The seam is libibverbs' own interface: the test program exports these functions, so the plugin
// calls them first. The contexts that librdmacm opens are left alone.
#include "test/harness/device_mask.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

#if ZAP_HAVE_RDMA
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#endif

namespace libzap::test {
namespace {

std::mutex mutex;
DeviceMask::Limits current;
std::atomic<int> open_devices;

// The plugin shares a device among its connections, and asks for its limits once. A connection that
// an earlier test has freed may still be ending, and would pass that test's limits on.
void await_closed_devices() {
  constexpr int kMostMs = 10'000;  // a test may have a connection of its own
  for (int waited = 0; open_devices > 0 && waited < kMostMs; ++waited) {
    usleep(1000);
  }
  if (open_devices > 0) {
    std::fputs("A device is still open as its limits change.\n", stderr);
  }
}

void set_limits(const DeviceMask::Limits& limits) {
  const std::lock_guard lock(mutex);
  current = limits;
}

}  // namespace

DeviceMask::DeviceMask(const Limits& limits) {
  await_closed_devices();
  doorbells = requests = signalled = atomics = large_registrations = refused_request = 0;
  next_event = -1;
  guards_forks = false;
  set_limits(limits);
}

DeviceMask::~DeviceMask() { set_limits({}); }

#if ZAP_HAVE_RDMA
namespace {

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

std::atomic<decltype(ibv_context_ops::post_send)> real_post_send;
std::atomic<decltype(ibv_context_ops::post_recv)> real_post_recv;
std::atomic<decltype(ibv_context_ops::poll_cq)> real_poll_cq;
std::atomic<decltype(ibv_context_ops::alloc_mw)> real_alloc_mw;
std::atomic<decltype(verbs_context::query_port)> real_query_port;
std::atomic<ibv_qp*> newest_queue_pair;

int post_send(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused);

DeviceMask::Limits limits_now() {
  const std::lock_guard lock(mutex);
  return current;
}

DeviceMask::Limits limits_of(const ibv_context* context) {
  return context->ops.post_send == post_send ? limits_now() : DeviceMask::Limits{};
}

template <typename T, typename Limit>
void lower(T& value, Limit limit) {
  value = limit == 0 ? value : limit;
}

void abort_if(bool fatal, const char* what) {
  if (fatal) {
    std::fprintf(stderr, "The masked device was given %s.\n", what);
    std::abort();
  }
}

void pass_gate(const char* variable) {
  const char* path = secure_getenv(variable);
  const int file = path == nullptr ? -1 : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file >= 0) {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    dprintf(file, "%s\n", name.data());
    close(file);
    while (access(path, F_OK) == 0) {
      usleep(10'000);
    }
  }
}

// The plugin has one completion queue for each queue pair, and no use for its context.
bool has_ended(const ibv_qp* qp) { return qp->recv_cq->cq_context != nullptr; }

int poll_cq(ibv_cq* cq, int room, ibv_wc* completions) {
  const int count = real_poll_cq.load()(cq, room, completions);
  if (count <= 0 || !limits_of(cq->context).refuses_posts_at_end) {
    return count;
  }
  const auto flushed =
      std::ranges::remove(std::span(completions, count), IBV_WC_WR_FLUSH_ERR, &ibv_wc::status);
  cq->cq_context = flushed.empty() ? cq->cq_context : cq;
  return count - static_cast<int>(flushed.size());
}

int post_recv(ibv_qp* qp, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  return has_ended(qp) ? EINVAL : real_post_recv.load()(qp, chain, refused);
}

void check_chain(const DeviceMask::Limits& limits, const ibv_send_wr& first) {
  const ibv_send_wr* second = first.next;
  if (limits.merges_write_and_send && first.opcode == IBV_WR_RDMA_WRITE && second != nullptr &&
      second->next == nullptr) {
    abort_if(first.sg_list == nullptr, "a write without a part, at the head of a chain");
    abort_if((first.send_flags & IBV_SEND_INLINE) != 0 && second->opcode == IBV_WR_SEND &&
                 second->sg_list->length == 16,
             "an inline write and a message of 16 bytes");
  }
}

void check_request(const DeviceMask::Limits& limits, const ibv_send_wr& request) {
  const std::uint32_t length = request.num_sge == 0 ? 0 : request.sg_list->length;
  const bool read = request.opcode == IBV_WR_RDMA_READ;
  abort_if((request.send_flags & IBV_SEND_INLINE) != 0 &&
               length > limits.longest_inline.value_or(length),
           "too much inline data");
  abort_if(limits.longest_transfer != 0 && length > limits.longest_transfer, "too long a transfer");
  abort_if(limits.empty_part_is_huge && request.num_sge != 0 && length == 0, "an empty part");
  abort_if(limits.reads_need_a_part && read && request.sg_list == nullptr, "a read without a part");
  abort_if(limits.reserves_key_0 && read && request.wr.rdma.rkey == 0, "the key 0");
}

int post_send(ibv_qp* qp, ibv_send_wr* chain, ibv_send_wr** refused) {
  const DeviceMask::Limits limits = limits_of(qp->context);
  if (has_ended(qp)) {
    return EINVAL;
  }
  ++DeviceMask::doorbells;
  check_chain(limits, *chain);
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
    check_request(limits, request);
  }
  return real_post_send.load()(qp, chain, refused);
}

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  errno = EOPNOTSUPP;
  return limits_of(pd->context).windows == DeviceMask::Windows::kWorking
             ? real_alloc_mw.load()(pd, type)
             : nullptr;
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
    real_post_recv = std::exchange(context->ops.post_recv, post_recv);
    real_poll_cq = std::exchange(context->ops.poll_cq, poll_cq);
    real_alloc_mw = std::exchange(context->ops.alloc_mw, alloc_mw);
    real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
    ++open_devices;
  }
  return context;
}

int ibv_close_device(ibv_context* context) {
  open_devices -= context->ops.post_send == post_send ? 1 : 0;
  return REAL(ibv_close_device)(context);
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int error = REAL(ibv_query_device)(context, device_attr);
  const DeviceMask::Limits limits = limits_of(context);
  device_attr->device_cap_flags &=
      limits.windows != DeviceMask::Windows::kNone ? ~0U : ~unsigned{IBV_DEVICE_MEM_WINDOW_TYPE_2B};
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
  if (wanted.max_inline_data > limits.longest_inline.value_or(UINT32_MAX) ||
      (limits.queue_depth != 0 && depth > limits.queue_depth)) {
    errno = EINVAL;
    return nullptr;
  }
  ibv_qp* qp = newest_queue_pair = REAL(ibv_create_qp)(pd, qp_init_attr);
  qp_init_attr->cap = wanted;  // the real device rounds up
  return qp;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
  const int error = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);
  attr->qp_state =
      limits_of(qp->context).refuses_posts_at_end && has_ended(qp) ? IBV_QPS_ERR : attr->qp_state;
  return error;
}

int ibv_destroy_qp(ibv_qp* qp) {
  pass_gate(DeviceMask::kTeardownGate);
  return REAL(ibv_destroy_qp)(qp);
}

ibv_fork_status ibv_is_fork_initialized() {
  if (limits_now().copies_on_fork) {
    return REAL(ibv_is_fork_initialized)();
  }
  return DeviceMask::guards_forks ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

int ibv_fork_init() {
  DeviceMask::guards_forks = true;
  return limits_now().copies_on_fork ? REAL(ibv_fork_init)() : 0;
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
  abort_if(!limits_of(pd->context).copies_on_fork && !DeviceMask::guards_forks,
           "memory that a fork could take away");
  if (length > DeviceMask::kLarge) {
    ++DeviceMask::large_registrations;
    pass_gate(DeviceMask::kRegistrationGate);
  }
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

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  if (int only = 1; limits_now().ipv6 == DeviceMask::Ipv6::kAlone) {
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only);
  }
  return REAL(rdma_bind_addr)(id, addr);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  if (limits_now().ipv6 == DeviceMask::Ipv6::kNone &&
      rdma_get_local_addr(id)->sa_family == AF_INET6) {
    errno = EAFNOSUPPORT;
    return -1;
  }
  return REAL(rdma_listen)(id, backlog);
}

}  // extern "C"
#endif

}  // namespace libzap::test
