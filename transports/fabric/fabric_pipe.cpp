#include "transports/fabric/fabric_pipe.hpp"

#include <rdma/fi_cm.h>

#include "transports/teardown.hpp"

namespace libzap::fabric {
namespace {

// A peer is probed after a whole period without a sign of it, and given up on after this many.
constexpr unsigned kQuietPeriods = 3;

void start_keepalive_timer(zap_link_t link) {
  zap_tp_timer(link, std::max(zap_tp_peer_timeout_ms(link) / (kQuietPeriods + 1), 1U));
}

// For a peer that hangs up, the tcp provider gives any errno at all, and verbs may give a timeout.
Failure connect_failure(int error, std::string_view provider) {
  switch (error) {
    case FI_EADDRNOTAVAIL:
    case FI_ECONNREFUSED:
    case FI_EHOSTUNREACH:
    case FI_ENETUNREACH:
    case FI_ENOMEM:
    case FI_ENODEV: {
      const Failure failure = fabric_failure("", error);
      return {failure.status(), "{} (provider {})", failure.what(), provider};
    }
    default:
      return {ZAP_ERR_CONNECT,
              "the peer hung up, or never answered; does it use fabric, and provider {}?",
              provider};
  }
}

}  // namespace

FabricPipe::FabricPipe(zap_link_t link, Fabric fabric, fi_info& info)
    : link_(link), endpoint_(link, std::move(fabric), info), messages_(endpoint_) {}

void FabricPipe::start(const fi_info& info, bool active) {
  provider_ = info.fabric_attr->prov_name != nullptr ? info.fabric_attr->prov_name : "";
  if (OneSided::is_usable(info, endpoint_)) {
    one_sided_ = std::make_unique<OneSided>(link_, info, endpoint_);
  }
  if (active) {
    check(gated([&] { return fi_connect(endpoint_.get(), info.dest_addr, nullptr, 0); }), "");
  } else {
    endpoint_.accept();
  }
}

// A large map is registered on the thread that submits it, so that the link's thread need not wait.
std::function<void(const zap_op&)> FabricPipe::admission() {
  if (!one_sided_) {
    return {};
  }
  return [weak = std::weak_ptr(endpoint_.domain())](const zap_op& op) {
    if (op.kind == ZAP_OP_SEND || op.map == nullptr || zap_map_len(op.map) <= kMiB) {
      return;
    }
    const auto domain = weak.lock();
    if (const Pin pin(op.map); pin && domain) {
      domain->registration(op.map, op.kind);
    }
  };
}

void FabricPipe::dispose(std::unique_ptr<Pipe> self) noexcept {
  if (one_sided_) {
    endpoint_.shut_down();
    attempt(
        [&] { tear_down([this, all = std::shared_ptr(std::move(self))] { endpoint_.close(); }); },
        zap_tp_error);
  }
}

void FabricPipe::take_events() {
  while (const auto event = endpoint_.events().next()) {
    if (event->error != 0 && !connected_) {
      throw connect_failure(event->error, provider_);
    }
    if (event->type == FI_CONNECTED) {
      connected_ = true;
      outcome_ |= ZAP_TP_ALIVE;
      endpoint_.record_addresses();
      start_keepalive_timer(link_);
    } else {
      shut_down_ = true;
    }
  }
}

// Handles a bounded number of completions, because a peer can send control messages without end.
void FabricPipe::take_completions() {
  for (std::size_t count = 0; count < CompletionQueue::kDepth; ++count) {
    const auto completion = endpoint_.completions().next();
    if (!completion) {
      return;
    }
    on_completion(*completion);
  }
  outcome_ |= ZAP_TP_AGAIN;
}

void FabricPipe::on_completion(const CompletionQueue::Completion& completion) {
  if (completion.work != nullptr && completion.work->kind == WorkRequest::Kind::kTransfer) {
    const zap_err_t status = completion.flushed ? ZAP_ERR_FLUSH : ZAP_ERR_OK;
    one_sided_->on_completion(*completion.work,
                              completion.failure ? completion.failure->status() : status);
    outcome_ |= ZAP_TP_ADVANCED;
  }
  if (completion.failure) {
    throw Failure(*completion.failure);
  }
  if (completion.flushed || completion.work == nullptr) {
    flushed_ = flushed_ || completion.flushed;
    return;
  }
  if (completion.work->kind == WorkRequest::Kind::kReceive) {
    messages_.on_receive(*completion.work, completion.length);
  } else if (completion.work->kind == WorkRequest::Kind::kSend) {
    peer_active_ = messages_.on_sent(*completion.work) || peer_active_;
    return;
  }
  peer_active_ = true;
  outcome_ |= ZAP_TP_ALIVE;
}

// Returns whether the stream has ended. A flush alone does not show that: flushed receives can come
// before the failed transfer that has the cause, and during a connect only the event tells why it
// failed.
bool FabricPipe::at_end() const {
  return shut_down_ || messages_.peer_finished() ||
         (flushed_ && connected_ && (!one_sided_ || one_sided_->idle()));
}

void FabricPipe::check_keepalive() {
  quiet_periods_ = std::exchange(peer_active_, false) ? 0 : quiet_periods_ + 1;
  if (quiet_periods_ >= kQuietPeriods) {
    throw Failure(ZAP_ERR_TIMEOUT, "the peer went silent (ZAP_PEER_TIMEOUT)");
  }
  if (quiet_periods_ == 1) {
    if (one_sided_) {
      one_sided_->probe();
    } else {
      messages_.request_probe();
    }
  }
  start_keepalive_timer(link_);
}

unsigned FabricPipe::ready(int fd, unsigned events) {
  if (events == 0) {
    return buffered() ? ZAP_TP_READABLE : 0;
  }
  // Events are read first, so that all that came before the end is then among the completions.
  if (fd == endpoint_.events().fd() || !connected_ || events != ZAP_TP_READABLE) {
    take_events();
  }
  take_completions();
  if (fd >= 0) {
    arm();  // nothing else makes the descriptor quiet
  }
  if (events == ZAP_TP_TIMER && connected_ && !closing_ && !at_end()) {
    check_keepalive();
  }
  const bool writable = at_end() || (connected_ && messages_.has_room());
  return (buffered() ? unsigned{ZAP_TP_READABLE} : 0U) |
         (writable ? unsigned{ZAP_TP_WRITABLE} : 0U);
}

void FabricPipe::arm() {
  if (!endpoint_.events().arm()) {
    take_events();
    outcome_ |= ZAP_TP_AGAIN;
  }
  if (!endpoint_.completions().arm()) {
    take_completions();
    outcome_ |= ZAP_TP_AGAIN;
  }
}

std::optional<std::size_t> FabricPipe::read(std::span<iovec> parts) {
  const std::size_t count = messages_.read(parts);
  return count == 0 && at_end() ? std::nullopt : std::optional(count);
}

std::size_t FabricPipe::write(std::span<iovec> parts) {
  if (at_end()) {
    throw system_failure("", EPIPE);
  }
  return connected_ ? messages_.write(parts) : 0;
}

// Each call on the link ends with want(), so it sends the credits that no message has carried.
void FabricPipe::want(bool /*read*/, bool /*write*/) {
  send_control_messages();
  outcome_ |= messages_.was_refused() ? unsigned{ZAP_TP_AGAIN} : 0U;
}

void FabricPipe::send_control_messages() {
  if (connected_ && !flushed_ && !at_end()) {
    messages_.send_control_messages();
  }
}

std::size_t FabricPipe::finish_output() {
  closing_ = true;
  messages_.request_end();
  send_control_messages();
  if (at_end()) {
    return 0;
  }
  return messages_.end_sent() ? messages_.sends_pending() : kStillHere;
}

}  // namespace libzap::fabric
