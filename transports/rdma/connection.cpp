// An established connection, and its end.
#include "transports/rdma/connection.hpp"

#include <bit>

#include "transports/rdma/survey.hpp"
#include "transports/teardown.hpp"

namespace libzap::rdma {
namespace {

// A peer is probed after one whole period without a sign of it, and given up on after this many.
constexpr unsigned kPeriodsPerTimeout = 4;

void start_keepalive_timer(zap_link_t link) {
  zap_tp_timer(link, std::max(zap_tp_peer_timeout_ms(link) / kPeriodsPerTimeout, 1U));
}

// The resources of a connection that has stopped. The teardown thread destroys them, if it can be
// started.
struct Resources : Immovable {
  // The driver keeps the queue pair of an unanswered request for as long as the identifier lasts.
  void destroy_queues() {
    if (requesting.valid()) {
      requesting.wait();
    }
    if (!was_answered) {
      id.reset();
    }
    path.reset();
  }

  ~Resources() {
    destroy_queues();
    id.reset();
    channel.reset();
    domain.reset();
    if (device_removed) {
      release_removed_devices();
    }
  }

  bool was_answered = false;
  bool device_removed = false;
  std::future<int> requesting;
  std::unique_ptr<DataPath> path;
  std::shared_ptr<Domain> domain;
  CmId id;
  std::unique_ptr<CmChannel> channel;
};

}  // namespace

void Connection::on_established(Bytes data) {
  if (std::exchange(stage_, Stage::kOpen) != Stage::kOpen) {
    connect_data_ = {};
    log(ZAP_LOG_INFO, "{} is reached through {} port {}, GID {} ({})",
        SocketAddress::of(rdma_get_peer_addr(id_.get())).text(), path_->device().name(),
        id_->port_num, constraints_.gid,
        text_of(std::bit_cast<in6_addr>(id_->route.addr.addr.ibaddr.sgid)));
    start_keepalive_timer(link());
    notify(link(), ZAP_EVENT_CONNECTED, data);
  }
}

// What arrived before the peer left is still delivered.
void Connection::on_disconnected() {
  if (stage_ != Stage::kOpen && stage_ != Stage::kAwaitEstablished) {
    throw Failure(ZAP_ERR_CONNECT, "the peer hung up during the handshake");
  }
  peer_left_ = true;
  on_established({});  // only a peer that was connected disconnects
  while (poll()) {
  }
  const Failure end = orderly_end();
  zap_tp_end(link(), end.status(), end.what());
}

// On iWARP, a lost link or a refused access ends the connection just as a close does.
Failure Connection::orderly_end() {
  if (auto cause = path_->device().is_iwarp() && !closing_ ? local_cause() : std::nullopt) {
    return *cause;
  }
  const bool may_be_refusal = path_->device().is_iwarp() && path_->has_transfers();
  if (closing_ && !may_be_refusal) {
    return {ZAP_ERR_OK, "this side closed it"};
  }
  return {ZAP_ERR_OK, "the peer closed it{}", may_be_refusal ? ", or refused an access" : ""};
}

Failure Connection::on_removal() {
  device_removed_ = true;
  if (path_) {
    path_->device().mark_gone();
  }
  return {ZAP_ERR_TRANSPORT, "the device {} was removed", device_of(id_.get())};
}

// Handles only one event, because any event may end the link.
void Connection::take_cm_event() {
  const auto event = channel_->next_event();
  if (!event) {
    return;
  }
  switch (event->type) {
    case RDMA_CM_EVENT_DISCONNECTED:
      on_disconnected();
      break;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      throw on_removal();
    case RDMA_CM_EVENT_ADDR_CHANGE:
      throw Failure(ZAP_ERR_ADDRESS, "its local address has moved to another port");
    default:
      on_setup_event(*event);
  }
}

bool Connection::poll() { return stage_ == Stage::kOpen && path_->poll(); }

// Handles an event of the completion queue. Before the connection is established, it means that a
// message has overtaken the last step of the handshake. If that step is lost, the message can stand
// in for it; but not at once, as a disconnect just after rdma_notify() can make the kernel's
// rdma_destroy_id() take a minute.
void Connection::on_cq_event() {
  constexpr unsigned kNotifyDelayMs = 200;
  path_->pair().take_cq_event();
  if (stage_ == Stage::kAwaitEstablished) {
    zap_tp_timer(link(), kNotifyDelayMs);
  }
}

void Connection::post() {
  if (stage_ == Stage::kOpen && (!awaits_first_message_ || path_->has_received())) {
    path_->post();
  }
  if (closing_ && (stage_ != Stage::kOpen || path_->drained())) {
    LinkHandler::close();
  }
}

// Sends another message if the peer has not yet sent any. Soft-iWARP overlooks what arrives while
// it is still accepting, until more arrives.
void Connection::resend_first_message() {
  constexpr unsigned kSecondResendMs = 1000;
  resends_left_ = path_->has_received() ? 0 : resends_left_ - 1;
  if (!path_->has_received()) {
    path_->send_first();
  }
  if (resends_left_ > 0) {
    zap_tp_timer(link(), kSecondResendMs);
  } else {
    start_keepalive_timer(link());
  }
}

void Connection::check_keepalive() {
  if (const auto fault = path_->pair().take_fault()) {
    throw Failure(*fault);
  }
  if (reads_issued_ > 0 && ++quiet_periods_ >= kPeriodsPerTimeout) {
    throw Failure(ZAP_ERR_TIMEOUT, "the peer went silent (ZAP_PEER_TIMEOUT)");
  }
  if (quiet_periods_ == 2) {
    path_->request_probe();
  }
  start_keepalive_timer(link());
}

// Returns the best explanation of `failure`. A failed completion is often only the symptom of
// something that the device can name.
Failure Connection::explain(const Failure& failure) {
  const auto event = channel_->next_event();
  if (event && event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    return on_removal();
  }
  if (auto fault = path_->pair().take_fault()) {
    return *fault;
  }
  if (failure.status() != ZAP_ERR_FLUSH || (!peer_left_ && !path_->device().is_iwarp())) {
    return local_cause().value_or(failure);
  }
  // On iWARP a peer's close flushes the queue pair, before or after the event that tells of it.
  return orderly_end();
}

// Returns the fault of the local port or address, if there is one. An Ethernet port's state lags
// behind its interface's, and sends fail in between.
std::optional<Failure> Connection::local_cause() {
  const SocketAddress local = SocketAddress::of(rdma_get_local_addr(id_.get())).unmapped();
  const AddressState address_state = state_of_address(local);
  const ibv_port_attr port = path_->device().port(id_->port_num);
  const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  const std::string state = name_of(
      ethernet && address_state == AddressState::kInterfaceDown ? IBV_PORT_DOWN : port.state);
  if (state != "ACTIVE") {
    return Failure(ZAP_ERR_ROUTE, "port {} of {} is {}", id_->port_num, path_->device().name(),
                   state);
  }
  if (ethernet && address_state == AddressState::kRemoved) {
    return Failure(ZAP_ERR_ADDRESS, "this host no longer has the address {}", local.host());
  }
  return std::nullopt;
}

unsigned Connection::progress(int fd, unsigned events) {
  try {
    if (path_ && fd == path_->pair().fd()) {
      on_cq_event();
    } else if (fd == channel_->fd() || (closing_ && fd < 0)) {
      take_cm_event();
    }
    unsigned outcome = 0;
    if (poll()) {
      quiet_periods_ = 0;
      outcome = path_->take_outcome();
      if (outcome == 0) {  // the core will not call transmit() for that
        post();
      }
    }
    if ((events & ZAP_TP_TIMER) != 0 && stage_ == Stage::kAwaitEstablished) {
      rdma_notify(id_.get(), IBV_EVENT_COMM_EST);
    } else if ((events & ZAP_TP_TIMER) != 0 && requesting_.valid()) {
      poll_connect_call();
    } else if ((events & ZAP_TP_TIMER) != 0) {
      if (resends_left_ > 0) {
        resend_first_message();
      } else {
        check_keepalive();
      }
    }
    return outcome;
  } catch (const Failure& failure) {
    throw stage_ == Stage::kOpen ? explain(failure) : failure;
  }
}

unsigned Connection::transmit(zap_op* ops) {
  if (ops != nullptr) {
    path_->enqueue(ops);
  }
  post();
  return 0;
}

void Connection::admit(zap_op& op) {
  std::unique_lock lock(admit_mutex_);
  if (path_) {
    path_->admit(op, lock);
  }
}

void Connection::arm() {
  if (path_) {
    path_->pair().arm();
  }
}

void Connection::close() {
  closing_ = true;
  if (path_) {
    path_->prepare_to_close();
  }
  post();
}

void Connection::stop() {
  const bool answered = stage_ == Stage::kOpen || stage_ == Stage::kAwaitEstablished;
  if (stage_ == Stage::kAwaitDecision) {
    rdma_reject(id_.get(), nullptr, 0);
  } else if (answered) {
    rdma_disconnect(id_.get());
    path_->pair().move_to_error_state();
    attempt([&] { path_->log_costs(); }, zap_tp_error);
  }
  if (!closing_ && !peer_left_) {
    any_ended_abruptly = true;
  }
  const auto hand_over = [&](Resources& resources) {
    const std::lock_guard lock(admit_mutex_);
    resources.was_answered = answered;
    resources.device_removed = device_removed_;
    resources.requesting = std::move(requesting_);
    resources.domain = path_ ? path_->domain() : nullptr;
    resources.path = std::move(path_);
    resources.id = std::move(id_);
    resources.channel = std::move(channel_);
  };
  const auto on_teardown_thread = [&] {
    auto resources = std::make_shared<Resources>();
    hand_over(*resources);
    tear_down([all = std::move(resources)] { all->destroy_queues(); });
  };
  if (Resources here; attempt(on_teardown_thread, zap_tp_error) != ZAP_ERR_OK) {
    hand_over(here);
  }
}

}  // namespace libzap::rdma
