#include "transports/fabric/queues.hpp"

namespace libzap::fabric {
namespace {

Fid<fid_eq> open_events(const Fabric& fabric) {
  fi_eq_attr attributes{};
  attributes.wait_obj = FI_WAIT_FD;
  return make<fid_eq>("cannot open an event queue", [&](auto** out) {
    return fi_eq_open(fabric.get(), &attributes, out, nullptr);
  });
}

Fid<fid_cq> open_completions(fid_domain* domain) {
  fi_cq_attr attributes{};
  attributes.size = CompletionQueue::kDepth;
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = FI_WAIT_FD;
  return make<fid_cq>("cannot open a completion queue",
                      [&](auto** out) { return fi_cq_open(domain, &attributes, out, nullptr); });
}

// The verbs provider gives every error as EIO, and its kind only in words.
zap_err_t status_of(int error, std::string_view text) {
  if (error == FI_EACCES || text.find("remote access") != std::string_view::npos) {
    return ZAP_ERR_REMOTE_PERMISSION;
  }
  return text.find("retry") != std::string_view::npos ? ZAP_ERR_RETRY_EXCEEDED : ZAP_ERR_TRANSPORT;
}

}  // namespace

EventQueue::EventQueue(zap_link_t link, const Fabric& fabric)
    : Queue(link, fabric, open_events(fabric)) {}

std::optional<EventQueue::Event> EventQueue::next() {
  constexpr std::size_t kLongestConnectData = 256;  // none is used, but a peer may send some
  alignas(fi_eq_cm_entry) std::array<char, sizeof(fi_eq_cm_entry) + kLongestConnectData> entry{};
  Event event;
  errno = 0;  // the tcp provider takes the end of a socket for an old EAGAIN, and then spins
  const ssize_t result =
      gated([&] { return fi_eq_read(get(), &event.type, entry.data(), entry.size(), 0); });
  if (result == -FI_EAGAIN) {
    return std::nullopt;
  }
  if (result == -FI_EAVAIL) {
    fi_eq_err_entry error{};
    check(gated([&] { return fi_eq_readerr(get(), &error, 0); }),
          "cannot read the provider's error");
    return Event{0, error.err != 0 ? std::abs(error.err) : FI_EOTHER, nullptr};
  }
  check(result, "cannot read the provider's events");
  if (event.type == FI_CONNREQ) {
    event.request.reset(reinterpret_cast<fi_eq_cm_entry*>(entry.data())->info);
  }
  return event;
}

CompletionQueue::CompletionQueue(zap_link_t link, const Fabric& fabric, fid_domain* domain)
    : Queue(link, fabric, open_completions(domain)) {}

std::optional<CompletionQueue::Completion> CompletionQueue::next() {
  if (unread_.empty()) {
    const ssize_t count = gated([&] { return fi_cq_read(get(), batch_.data(), batch_.size()); });
    if (count == -FI_EAGAIN || count == 0) {
      return std::nullopt;
    }
    if (count == -FI_EAVAIL) {
      return read_error();
    }
    check(count, "cannot read the provider's completions");
    unread_ = std::span(batch_).first(static_cast<std::size_t>(count));
  }
  const fi_cq_msg_entry& entry = unread_.front();
  unread_ = unread_.subspan(1);
  return Completion{static_cast<WorkRequest*>(entry.op_context), entry.len, false, std::nullopt};
}

CompletionQueue::Completion CompletionQueue::read_error() {
  fi_cq_err_entry entry{};
  check(gated([&] { return fi_cq_readerr(get(), &entry, 0); }), "cannot read the provider's error");
  const int error = std::abs(entry.err);
  Completion completion{static_cast<WorkRequest*>(entry.op_context), 0, false, std::nullopt};
  if (error == FI_ECANCELED || error == FI_ENOTCONN || error == FI_ECONNRESET || error == EPIPE ||
      error == FI_ESHUTDOWN) {
    completion.flushed = true;
    return completion;
  }
  std::array<char, 128> room{};
  const CallGuard guard;
  const char* text =
      error == FI_EIO && guard.is_open()
          ? fi_cq_strerror(get(), entry.prov_errno, entry.err_data, room.data(), room.size())
          : fi_strerror(error);
  completion.failure = Failure(status_of(error, text), "the provider reports: {}", text);
  return completion;
}

}  // namespace libzap::fabric
