// From an address or a request to a queue pair that is ready to send.
#include <algorithm>
#include <bit>

#include "support/signals.hpp"
#include "transports/rdma/connection.hpp"
#include "transports/rdma/selection.hpp"
#include "transports/rdma/survey.hpp"

namespace libzap::rdma {
namespace {

constexpr int kResolveMs = 2000;
constexpr unsigned kRequestPollMs = 5;
constexpr unsigned kFirstResendMs = 100;
constexpr std::uint8_t kMostRetries = 7;  // as an RNR retry count, 7 means without end

void check_data(Greeting kind, Bytes data, bool iwarp) {
  if (data.size() > longest_data(kind, iwarp)) {
    throw Failure(ZAP_ERR_PARAMETER, "{} bytes of handshake data are over the {} that {} carries",
                  data.size(), longest_data(kind, iwarp), iwarp ? "iWARP" : "InfiniBand or RoCE");
  }
}

// Returns the queue pair's timeout n, such that the adapter's retries last up to half of the peer
// timeout. One try lasts 4.096 us * 2^n.
std::uint8_t retry_exponent(unsigned peer_timeout_ms) {
  const std::uint64_t try_ns = std::uint64_t{peer_timeout_ms} * 1'000'000 / 2 / (kMostRetries + 1);
  const auto bits = static_cast<int>(std::bit_width(try_ns / 4096));
  return static_cast<std::uint8_t>(std::clamp(bits - 1, 12, 20));
}

// Returns whether the peer still waits for an answer. The connection manager forgets a request when
// its peer gives up, and tells of that only later.
bool request_is_pending(rdma_cm_id* id) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  int mask = 0;
  return rdma_init_qp_attr(id, &attributes, &mask) == 0;
}

std::uint8_t at_most(std::uint8_t wanted, int limit) {
  return static_cast<std::uint8_t>(std::clamp<int>(limit, 0, wanted));
}

}  // namespace

Connection::Connection(zap_link_t link, const SocketAddress& destination, Bytes data)
    : LinkHandler(link), stage_(Stage::kAwaitRoute), destination_(destination.unmapped()) {
  const Options options = Options::of(link);
  constraints_.tos = options.tos;
  // That connection's device may have been removed since, with no connection left to notice.
  if (any_ended_abruptly) {
    release_removed_devices();
  }
  require_device();
  const bool chosen =
      !options.selectors.empty() || destination_.is_link_local() || destination_.is_loopback();
  check_data(Greeting::kConnect, data,
             chosen ? choose_source(options) : reached_by_iwarp(destination_));
  connect_data_.assign(data.begin(), data.end());

  channel_ = std::make_unique<CmChannel>();
  resolve();
  watch(link, channel_->fd(), ZAP_TP_READABLE);
}

void Connection::resolve() {
  stage_ = Stage::kAwaitRoute;
  id_ = channel_->new_id();
  set_tos(id_.get(), constraints_.tos);
  if (rdma_resolve_addr(id_.get(), source_.empty() ? nullptr : source_.get(), destination_.get(),
                        kResolveMs) != 0) {
    throw Failure(ZAP_ERR_ROUTE, "{}", why_unresolved(destination_, source_, errno));
  }
}

// Chooses the local address to connect from. Returns whether its device is iWARP.
bool Connection::choose_source(const Options& options) {
  const Inventory inventory = survey();
  const Source source =
      connecting_source(inventory, options.selectors, destination_, routed_source(destination_));
  source_ = source.assigned.address;
  chosen_device_ = source.port->device;
  constraints_.pin = source.pin;
  constraints_.gid = source.gid->index;
  if (destination_.is_loopback()) {  // no device has that address, so use one that a device has
    destination_ = source_.with_port(destination_.port());
  } else if (destination_.is_link_local()) {
    destination_ = SocketAddress::of(destination_.as_ipv6(), source.interface->index)
                       .with_port(destination_.port());
  }
  return source.port->fabric == Fabric::kIwarp;
}

Connection::Connection(zap_link_t link, CmId& id, const CmEvent& event, const Handshake& request,
                       PathConstraints constraints)
    : LinkHandler(link),
      stage_(Stage::kAwaitDecision),
      features_(request.features & kKnownFeatures),
      reads_served_(event.responder_resources),
      reads_issued_(event.initiator_depth),
      constraints_(std::move(constraints)) {
  channel_ = std::make_unique<CmChannel>();
  watch(link, channel_->fd(), ZAP_TP_READABLE);
  channel_->adopt(id.get());
  id_ = std::move(id);
  zap_tp_names(link, rdma_get_local_addr(id_.get()), rdma_get_peer_addr(id_.get()));
  if ((features_ & kFences) != 0) {
    zap_tp_need_fence(link);
  }
  notify(link, ZAP_EVENT_CONNECT_REQUEST, request.data);
}

void Connection::on_setup_event(const CmEvent& event) {
  const int error = std::abs(event.status);
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      on_resolved();
      break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      send_request();
      break;
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
    case RDMA_CM_EVENT_ESTABLISHED:
      if (stage_ == Stage::kAwaitAnswer) {
        on_acceptance(event);
      } else {
        on_established({});
      }
      break;
    case RDMA_CM_EVENT_REJECTED:
      on_rejection(event);
      break;
    case RDMA_CM_EVENT_ADDR_ERROR:
      throw Failure(ZAP_ERR_HOST_UNREACHABLE, "{}", why_unresolved(destination_, source_, error));
    case RDMA_CM_EVENT_ROUTE_ERROR:
      throw Failure(ZAP_ERR_ROUTE, "no RDMA route leads there ({}); is a subnet manager running?",
                    describe_errno(error));
    case RDMA_CM_EVENT_UNREACHABLE:
      throw Failure(ZAP_ERR_HOST_UNREACHABLE, "the peer's adapter does not answer");
    case RDMA_CM_EVENT_CONNECT_ERROR:
      throw Failure(ZAP_ERR_CONNECT, "the handshake failed: {}", describe_errno(error));
    default:
      break;
  }
}

void Connection::on_resolved() {
  zap_tp_names(link(), rdma_get_local_addr(id_.get()), rdma_get_peer_addr(id_.get()));
  if (!chosen_device_.empty() && chosen_device_ != device_of(id_.get())) {
    throw Failure(ZAP_ERR_PARAMETER, "from {} the kernel takes {}, not {}", source_.host(),
                  device_of(id_.get()), chosen_device_);
  }
  if (rdma_resolve_route(id_.get(), kResolveMs) != 0) {
    throw Failure(ZAP_ERR_ROUTE, "{}", why_unresolved(destination_, source_, errno));
  }
}

void Connection::open_data_path() {
  if (path_) {  // from an accept or a request that failed
    watch(link(), path_->pair().fd(), 0);
  }
  const auto device = Device::open(device_of(id_.get()));
  reads_served_ = at_most(reads_served_, device->limits().max_qp_rd_atom);
  reads_issued_ = at_most(reads_issued_, device->limits().max_qp_init_rd_atom);
  // A peer that may not take lists of keys needs one key for the longest map.
  const bool wants_windows = (features_ & kKeyLists) != 0 || zap_tp_longest_map() <= kLongestWindow;
  path_ = std::make_unique<DataPath>(link(), Domain::for_connection(device, wants_windows),
                                     id_->port_num);
  modify_qp(IBV_QPS_INIT);
  path_->pair().post_all_receives();
  watch(link(), path_->pair().fd(), ZAP_TP_READABLE);
}

rdma_conn_param Connection::parameters(Bytes handshake) {
  rdma_conn_param parameters{};
  parameters.private_data = handshake.data();
  parameters.private_data_len = static_cast<std::uint8_t>(handshake.size());
  parameters.responder_resources = reads_served_;
  parameters.initiator_depth = reads_issued_;
  parameters.retry_count = parameters.rnr_retry_count = kMostRetries;
  parameters.qp_num = path_->pair().get()->qp_num;
  return parameters;
}

void Connection::check_route(ibv_ah_attr& route) const {
  if (!constraints_.pin.empty() && route.grh.sgid_index != constraints_.gid) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "cannot keep to '{}': GID {} was taken, as default_roce_mode in "
                  "/sys/kernel/config/rdma_cm asks for its type",
                  constraints_.pin, route.grh.sgid_index);
  }
  route.grh.traffic_class = constraints_.tos.value_or(route.grh.traffic_class);
}

void Connection::modify_qp(ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int mask = 0;
  if (rdma_init_qp_attr(id_.get(), &attributes, &mask) != 0) {
    throw Failure(ZAP_ERR_CONNECT, "the peer gave up during the handshake");
  }
  if ((mask & IBV_QP_AV) != 0) {
    check_route(attributes.ah_attr);
    constraints_.gid = attributes.ah_attr.grh.sgid_index;
  }
  // Each of these attributes counts only if the mask includes it.
  attributes.max_dest_rd_atomic = reads_served_;
  attributes.max_rd_atomic = reads_issued_;
  attributes.timeout = retry_exponent(zap_tp_peer_timeout_ms(link()));
  if (const int error = ibv_modify_qp(path_->pair().get(), &attributes, mask); error != 0) {
    throw path_->device().failure("cannot set up a queue pair", error);
  }
}

void Connection::send_request() {
  open_data_path();
  stage_ = Stage::kAwaitAnswer;
  const std::uint8_t offer = path_->device().is_soft_iwarp() ? kKnownFeatures : kUsualFeatures;
  const auto bytes = encode(Handshake{Greeting::kConnect, offer, connect_data_});
  auto send = [id = id_.get(), request = parameters(bytes), bytes]() mutable {
    request.private_data = bytes.data();
    return rdma_connect(id, &request) == 0 ? 0 : errno;
  };
  // Soft-iWARP waits in that call for its TCP connection, for minutes if nothing answers.
  const BlockedSignals blocked;
  requesting_ = std::async(path_->device().is_iwarp() ? std::launch::async : std::launch::deferred,
                           std::move(send));
  poll_connect_call();
}

void Connection::poll_connect_call() {
  constexpr unsigned kMostPorts = 8;
  if (requesting_.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) {
    zap_tp_timer(link(), kRequestPollMs);
    return;
  }
  // The connection manager picks a port without regard to those that TCP has in use.
  const int error = requesting_.get();
  if ((error == EADDRINUSE || error == EADDRNOTAVAIL) && ++ports_tried_ < kMostPorts) {
    resolve();
  } else if (error != 0) {
    throw system_failure(error == ECONNREFUSED ? "" : "cannot send the request", error);
  }
}

// On iWARP the kernel has already moved the queue pair, and the event is ESTABLISHED.
void Connection::on_acceptance(const CmEvent& event) {
  requesting_ = {};  // that call has sent the request, and so is about to return
  Handshake acceptance = decode_answer(event.data()).value_or(Handshake{});
  if (acceptance.kind != Greeting::kAccept) {
    acceptance = {};
  }
  if (event.type == RDMA_CM_EVENT_CONNECT_RESPONSE) {
    reads_served_ = std::min(reads_served_, event.responder_resources);
    reads_issued_ = std::min(reads_issued_, event.initiator_depth);
    if ((acceptance.features & kTrafficClass) != 0) {
      constraints_.tos = acceptance.tos;
    }
    modify_qp(IBV_QPS_INIT);  // again, since only now does it allow the peer's reads
    modify_qp(IBV_QPS_RTR);
    modify_qp(IBV_QPS_RTS);
    if (rdma_establish(id_.get()) != 0) {
      throw Failure(ZAP_ERR_CONNECT, "the peer gave up during the handshake");
    }
  }
  path_->set_features(acceptance.features);
  if (acceptance.features != 0) {
    path_->send_first();
  }
  on_established(acceptance.data);
  if ((acceptance.features & kProbeWords) != 0 && path_->device().is_iwarp()) {
    resends_left_ = QueuePair::kSpareReceives;
    zap_tp_timer(link(), kFirstResendMs);
  }
}

void Connection::on_rejection(const CmEvent& event) {
  constexpr int kInvalidService = 8;  // InfiniBand's reason when nothing listens
  const auto rejection = decode_answer(event.data());
  if (stage_ != Stage::kAwaitAnswer) {
    throw Failure(ZAP_ERR_CONNECT, "the peer gave up during the handshake");
  }
  if (rejection && rejection->kind == Greeting::kReject) {
    notify(link(), ZAP_EVENT_REJECTED, rejection->data);
  } else if (event.status == kInvalidService || event.status == -ECONNREFUSED) {
    throw system_failure("", ECONNREFUSED);
  } else {
    throw Failure(
        ZAP_ERR_CONNECT,
        "the peer refused it ({}); is a zap server listening on that very address?",
        event.status < 0 ? describe_errno(-event.status) : fmt::format("reason {}", event.status));
  }
}

void Connection::send_acceptance(Bytes data) {
  if (!constraints_.tos) {
    features_ &= static_cast<std::uint8_t>(~kTrafficClass);
  }
  const auto bytes =
      encode(Handshake{Greeting::kAccept, features_, data, constraints_.tos.value_or(0)});
  open_data_path();
  path_->set_features(features_);
  modify_qp(IBV_QPS_RTR);
  modify_qp(IBV_QPS_RTS);
  path_->pair().arm();
  rdma_conn_param acceptance = parameters(bytes);
  if (rdma_accept(id_.get(), &acceptance) != 0) {
    throw system_failure("cannot send the acceptance");
  }
}

void Connection::answer(bool accept, Bytes data) {
  const bool iwarp = is_iwarp(id_->verbs->device);
  check_data(accept ? Greeting::kAccept : Greeting::kReject, data, iwarp);
  if (!accept) {
    const auto bytes = encode(Handshake{Greeting::kReject, 0, data});
    // rdma_reject() fails only if the peer has gone, which leaves nobody to tell.
    rdma_reject(id_.get(), bytes.data(), static_cast<std::uint8_t>(bytes.size()));
    stage_ = Stage::kRejected;
    return;
  }
  try {
    send_acceptance(data);
  } catch (const Failure&) {
    if (request_is_pending(id_.get())) {
      throw;
    }
    zap_tp_end(link(), ZAP_ERR_CONNECT, "the peer gave up before it was accepted");
  }
  // On iWARP the active side must send first. Ours does; LDMS's might never.
  awaits_first_message_ = iwarp && features_ != 0;
  stage_ = Stage::kAwaitEstablished;
}

}  // namespace libzap::rdma
