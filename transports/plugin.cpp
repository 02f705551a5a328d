#include "transports/plugin.hpp"

namespace libzap {
namespace {

LinkHandler& handler(void* self) { return *static_cast<LinkHandler*>(self); }

template <typename Body>
void or_end(void* self, const Body& body) noexcept {
  attempt(body, [&](zap_err_t status, const char* cause) {
    zap_tp_end(handler(self).link(), status, cause);
    return status;
  });
}

}  // namespace

void watch(zap_link_t link, int fd, unsigned events) {
  if (const zap_err_t status = zap_tp_watch(link, fd, events); status != ZAP_ERR_OK) {
    throw Failure(status, "{}", zap_last_error());
  }
}

void notify(zap_link_t link, zap_event_type_t type, Bytes data) {
  const zap_notice notice{type, data.data(), data.size(), 0, 0, 0, 0};
  zap_tp_notify(link, &notice);
}

zap_transport handler_table(const char* name, std::size_t max_message) {
  zap_transport table{};
  table.size = sizeof table;
  table.version = ZAP_TRANSPORT_VERSION;
  table.name = name;
  table.max_message = max_message;
  table.answer = [](void* self, bool accept, const void* data, std::size_t length) {
    return attempt([&] { handler(self).answer(accept, bytes_at(data, length)); }, zap_tp_error);
  };
  table.admit = [](void* self, zap_op* op) {
    return attempt([&] { handler(self).admit(*op); }, zap_tp_error);
  };
  table.transmit = [](void* self, zap_op* ops) {
    unsigned outcome = 0;
    or_end(self, [&] { outcome = handler(self).transmit(ops); });
    return outcome;
  };
  table.progress = [](void* self, int fd, unsigned events) {
    unsigned outcome = 0;
    or_end(self, [&] { outcome = handler(self).progress(fd, events); });
    return outcome;
  };
  table.arm = [](void* self) { or_end(self, [&] { handler(self).arm(); }); };
  table.close = [](void* self) { or_end(self, [&] { handler(self).close(); }); };
  table.stop = [](void* self) { or_end(self, [&] { handler(self).stop(); }); };
  table.destroy = [](void* self) { delete &handler(self); };
  return table;
}

}  // namespace libzap
