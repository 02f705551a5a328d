#include "transports/rdma/connection.hpp"

#include <algorithm>
#include <bit>

#include "transports/rdma/devices.hpp"

namespace libzap::rdma {
namespace {

constexpr int kResolveMs = 2000;
constexpr std::uint8_t kMostRetries = 7;  // for a peer that is not ready, it means without end
constexpr std::uint8_t kMostReads = 16;

// A silent peer is probed after one period, and given up on after this many.
constexpr unsigned kPeriodsPerTimeout = 4;

void check_data(Greeting kind, Bytes data, bool iwarp) {
  if (data.size() > longest_data(kind, iwarp)) {
    throw Failure(ZAP_ERR_PARAMETER, "{} bytes of handshake data are over the {} that {} carries",
                  data.size(), longest_data(kind, iwarp), iwarp ? "iWARP" : "InfiniBand or RoCE");
  }
}

// Has the adapter's retries last up to half of the peer's time. A try lasts 4.096 us * 2^n.
void set_retry_time(rdma_cm_id* id, unsigned peer_timeout_ms) {
  const std::uint64_t try_ns = std::uint64_t{peer_timeout_ms} * 1'000'000 / 2 / (kMostRetries + 1);
  const auto bits = static_cast<int>(std::bit_width(try_ns / 4096));
  auto exponent = static_cast<std::uint8_t>(std::clamp(bits - 1, 12, 20));
  // iWARP and old kernels refuse this, and keep their own.
  rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, sizeof exponent);
}

// The connection manager forgets a request when its peer gives up, and tells of that only later.
bool request_stands(rdma_cm_id* id) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  int mask = 0;
  return rdma_init_qp_attr(id, &attributes, &mask) == 0;
}

std::uint8_t at_most(std::uint8_t wanted, int limit) {
  return static_cast<std::uint8_t>(std::clamp<int>(limit, 0, std::min(wanted, kMostReads)));
}

}  // namespace

Connection::Connection(zap_link_t link, const SocketAddress& destination, Bytes data)
    : LinkHandler(link), stage_(Stage::kResolving) {
  require_active_device();
  if (data.size() > longest_data(Greeting::kConnect, false)) {
    check_data(Greeting::kConnect, data, reached_by_iwarp(destination));
  }
  request_ = encode(Handshake{Greeting::kConnect, kKnownFeatures, data});
  id_ = channel_.emplace().new_id();
  SocketAddress target = destination.unmapped();
  if (rdma_resolve_addr(id_.get(), nullptr, target.get(), kResolveMs) != 0) {
    throw system_failure("no RDMA device leads there");
  }
  watch(link, channel_->fd(), ZAP_TP_READABLE);
}

// It takes `id` only if it does not throw.
Connection::Connection(zap_link_t link, CmId& id, const CmEvent& event, const Handshake& request)
    : LinkHandler(link),
      stage_(Stage::kUndecided),
      features_(request.features & kKnownFeatures),
      reads_served_(event.responder_resources),
      reads_issued_(event.initiator_depth) {
  watch(link, channel_.emplace().fd(), ZAP_TP_READABLE);
  channel_->adopt(id.get());
  id_ = std::move(id);
  zap_tp_names(link, rdma_get_local_addr(id_.get()), rdma_get_peer_addr(id_.get()));
  notify(link, ZAP_EVENT_CONNECT_REQUEST, request.data);
}

void Connection::open_data_path() {
  set_retry_time(id_.get(), zap_tp_peer_timeout(link()));
  if (!path_) {
    path_ = std::make_unique<DataPath>(link(), id_.get());
  }
  watch(link(), path_->pair().fd(), ZAP_TP_READABLE);
}

rdma_conn_param Connection::parameters(Bytes handshake) {
  rdma_conn_param parameters{};
  parameters.private_data = handshake.data();
  parameters.private_data_len = static_cast<std::uint8_t>(handshake.size());
  parameters.responder_resources = at_most(reads_served_, path_->limits().max_qp_rd_atom);
  parameters.initiator_depth = at_most(reads_issued_, path_->limits().max_qp_init_rd_atom);
  parameters.retry_count = parameters.rnr_retry_count = kMostRetries;
  return parameters;
}

void Connection::send_request() {
  open_data_path();
  rdma_conn_param request = parameters(request_);
  if (rdma_connect(id_.get(), &request) != 0) {
    throw system_failure("cannot send the request");
  }
  stage_ = Stage::kConnecting;
}

void Connection::answer(bool accept, Bytes data) {
  const Greeting kind = accept ? Greeting::kAccept : Greeting::kReject;
  const bool iwarp = is_iwarp(id_->verbs->device);
  check_data(kind, data, iwarp);
  const auto bytes = encode(Handshake{kind, accept ? features_ : std::uint8_t{0}, data});
  if (!accept) {
    // It fails only if the peer has gone, which leaves nobody to tell.
    rdma_reject(id_.get(), bytes.data(), static_cast<std::uint8_t>(bytes.size()));
    stage_ = Stage::kOver;
    return;
  }
  try {
    open_data_path();
    path_->set_features(features_);
    rdma_conn_param acceptance = parameters(bytes);
    if (rdma_accept(id_.get(), &acceptance) != 0) {
      throw system_failure("cannot send the acceptance");
    }
  } catch (const Failure&) {
    if (request_stands(id_.get())) {
      throw;
    }
    zap_tp_end(link(), ZAP_ERR_CONNECT, "the peer gave up before it was accepted");
  }
  // On iWARP the active side must send first. Ours does; LDMS's might never.
  waits_to_hear_ = iwarp && features_ != 0;
  stage_ = Stage::kAccepted;
}

void Connection::on_established(Bytes data) {
  if (stage_ == Stage::kOpen) {
    return;
  }
  std::optional<Handshake> acceptance;
  if (stage_ == Stage::kConnecting) {
    acceptance = decode_answer(data);
    if (acceptance && acceptance->kind != Greeting::kAccept) {
      acceptance.reset();
    }
    path_->set_features(acceptance ? acceptance->features : 0);
    if (acceptance && acceptance->features != 0) {
      path_->send_first();
    }
  }
  stage_ = Stage::kOpen;
  zap_tp_timer(link(), zap_tp_peer_timeout(link()) / kPeriodsPerTimeout + 1);
  notify(link(), ZAP_EVENT_CONNECTED, acceptance ? acceptance->data : Bytes());
}

void Connection::on_rejected(const CmEvent& event) {
  constexpr int kInvalidService = 8;  // InfiniBand's reason when nothing listens
  const auto rejection = decode_answer(event.data);
  if (stage_ != Stage::kConnecting) {
    throw Failure(ZAP_ERR_CONNECT, "the peer gave up during the handshake");
  }
  if (rejection && rejection->kind == Greeting::kReject) {
    notify(link(), ZAP_EVENT_REJECTED, rejection->data);
  } else if (event.status == kInvalidService || event.status == -ECONNREFUSED) {
    throw system_failure("", ECONNREFUSED);
  } else {
    throw Failure(ZAP_ERR_CONNECT, "the peer refused it (reason {}); is it a zap server?",
                  event.status);
  }
}

void Connection::on_disconnected() {
  // What arrived before the peer left is still delivered. Flushed requests come after that.
  attempt(
      [&] {
        while (poll()) {
        }
      },
      [&](zap_err_t status, const char* cause) {
        if (status != ZAP_ERR_FLUSH) {
          zap_tp_end(link(), status, cause);
        }
        return status;
      });
  if (stage_ != Stage::kOpen) {
    throw Failure(ZAP_ERR_CONNECT, "the peer hung up during the handshake");
  }
  zap_tp_end(link(), ZAP_ERR_OK, closing_ ? "this side closed it" : "the peer closed it");
}

void Connection::on_cm_event(const CmEvent& event) {
  const auto cause = [&] { return describe_errno(std::abs(event.status)); };
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      zap_tp_names(link(), rdma_get_local_addr(id_.get()), nullptr);
      if (rdma_resolve_route(id_.get(), kResolveMs) != 0) {
        throw Failure(ZAP_ERR_ROUTE, "no RDMA route leads there: {}", describe_errno(errno));
      }
      break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      send_request();
      break;
    case RDMA_CM_EVENT_ESTABLISHED:
      on_established(event.data);
      break;
    case RDMA_CM_EVENT_REJECTED:
      on_rejected(event);
      break;
    case RDMA_CM_EVENT_DISCONNECTED:
      on_disconnected();
      break;
    case RDMA_CM_EVENT_ADDR_ERROR:
      throw Failure(ZAP_ERR_ADDRESS, "no RDMA device finds a host with that address: {}", cause());
    case RDMA_CM_EVENT_ROUTE_ERROR:
      throw Failure(ZAP_ERR_ROUTE, "no RDMA route leads there: {}", cause());
    case RDMA_CM_EVENT_UNREACHABLE:
      throw Failure(ZAP_ERR_HOST_UNREACHABLE, "the peer's adapter does not answer: {}", cause());
    case RDMA_CM_EVENT_CONNECT_ERROR:
      throw Failure(ZAP_ERR_CONNECT, "the handshake failed: {}", cause());
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      throw Failure(ZAP_ERR_TRANSPORT, "the device {} was removed",
                    ibv_get_device_name(id_->verbs->device));
    case RDMA_CM_EVENT_ADDR_CHANGE:
      throw Failure(ZAP_ERR_ADDRESS, "its local address moved to another port");
    default:
      break;
  }
}

void Connection::take_cm_events() {
  if (const auto event = channel_->next_event()) {  // one at a time, as any may end the link
    on_cm_event(*event);
  }
}

bool Connection::poll() {
  if (stage_ == Stage::kOpen) {
    return path_->poll();
  }
  // A message can overtake the last step of the handshake, and stands in for it if that is lost.
  return stage_ == Stage::kAccepted && path_->poll([&] {
    rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
    on_established({});
  });
}

void Connection::post() {
  if (stage_ == Stage::kOpen && (!waits_to_hear_ || path_->has_heard())) {
    path_->post();
  }
  if (closing_ && (stage_ != Stage::kOpen || path_->drained())) {
    LinkHandler::close();
  }
}

void Connection::check_on_peer() {
  if (++quiet_periods_ >= kPeriodsPerTimeout) {
    throw Failure(ZAP_ERR_TIMEOUT, "the peer went silent (ZAP_PEER_TIMEOUT)");
  }
  if (quiet_periods_ == 2 && reads_issued_ > 0) {  // the first whole period without a sign
    path_->request_probe();
  }
  zap_tp_timer(link(), zap_tp_peer_timeout(link()) / kPeriodsPerTimeout + 1);
}

unsigned Connection::progress(int fd, unsigned events) {
  if (path_ && fd == path_->pair().fd()) {
    path_->pair().take_signal();
  } else if (fd == channel_->fd() || (closing_ && fd < 0)) {
    take_cm_events();
  }
  bool moved = false;
  try {
    moved = poll();
  } catch (const Failure& failure) {
    if (failure.status() == ZAP_ERR_FLUSH) {
      take_cm_events();  // a disconnect may be the reason
    }
    throw;
  }
  if (moved) {
    quiet_periods_ = 0;
  }
  if ((events & ZAP_TP_TIMER) != 0) {
    check_on_peer();
  }
  return moved ? ZAP_TP_MOVED : 0;
}

unsigned Connection::transmit(zap_op* ops) {
  if (ops != nullptr) {
    path_->enqueue(ops);
  }
  post();
  return 0;
}

void Connection::admit(zap_op& op) {
  const std::lock_guard lock(admit_mutex_);
  if (path_) {
    path_->admit(op);
  }
}

void Connection::arm() {
  if (path_) {
    path_->pair().arm();
  }
}

void Connection::close() {
  closing_ = true;
  post();
}

void Connection::stop() {
  if (stage_ == Stage::kUndecided) {
    rdma_reject(id_.get(), nullptr, 0);
  } else if (stage_ == Stage::kOpen || stage_ == Stage::kAccepted) {
    rdma_disconnect(id_.get());
  }
  const std::lock_guard lock(admit_mutex_);
  path_.reset();
  id_.reset();
  channel_.reset();
}

}  // namespace libzap::rdma
