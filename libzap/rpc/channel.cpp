#include "libzap/rpc/channel.hpp"

#include <zap/rpc.h>

#include "support/units.hpp"

namespace libzap::rpc {
namespace {

template <typename Body>
void unless_disconnected(const Body& body) {
  try {
    body();
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_NOT_CONNECTED) {
      throw;
    }
  }
}

}  // namespace

void violation(std::string_view what) { throw Failure(ZAP_ERR_TRANSPORT, "the peer {}", what); }

Channel::Channel(Endpoint& endpoint)
    : endpoint_(endpoint),
      longest_inline_(std::min(
          kLongestInline, std::max(endpoint.plugin().max_message, Header::kSize) - Header::kSize)) {
  endpoint_.add_user();
}

std::unique_ptr<MappedBuffer> Channel::wrap(Bytes payload) const {
  if (payload.size() > ZAP_RPC_MAX_PAYLOAD) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "a payload of {} bytes is over the limit of {}",
                  payload.size(), format_size(ZAP_RPC_MAX_PAYLOAD));
  }
  if (payload.size() <= longest_inline_) {
    return nullptr;
  }
  return std::make_unique<MappedBuffer>(payload);
}

void Channel::send(const Header& header, Bytes payload) noexcept {
  const auto submit = [&] { post_overlay_send(endpoint_, encode(header), payload, nullptr); };
  attempt([&] { unless_disconnected(submit); },
          [&](zap_err_t status, const char* cause) {
            give_up(status, cause);
            return status;
          });
}

void Channel::send(const Header& header, const MappedBuffer& buffer) {
  unless_disconnected([&] { post_overlay_send(endpoint_, encode(header), {}, &buffer.map()); });
}

std::unique_ptr<MappedBuffer> Channel::fetch(const MapReference& remote, void* context) {
  auto buffer = std::make_unique<MappedBuffer>(remote->length());
  unless_disconnected([&] { post_overlay_read(endpoint_, buffer->map(), *remote, context); });
  return buffer;
}

void Channel::record_end(zap_err_t status, const char* cause) noexcept {
  if (!failed()) {
    status_ = status;
    keep_cause(cause_, cause);
  }
}

void Channel::give_up(zap_err_t status, const char* cause) noexcept {
  const auto explain = [&] {
    const std::string whole =
        fmt::format("gave up on {}: {}", endpoint_.addressing().remote_text(), cause);
    log(failed() ? ZAP_LOG_DEBUG : ZAP_LOG_WARN, whole);
    record_end(status, whole.c_str());
  };
  attempt(explain, set_error);
  record_end(status, "out of memory");
  endpoint_.abort();
}

}  // namespace libzap::rpc
