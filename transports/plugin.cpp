#include "transports/plugin.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdlib>

namespace libzap {
namespace {

LinkHandler& handler(void* self) { return *static_cast<LinkHandler*>(self); }

template <typename Body>
void run_or_end_link(void* self, const Body& body) noexcept {
  attempt(body, [&](zap_err_t status, const char* cause) {
    zap_tp_end(handler(self).link(), status, cause);
    return status;
  });
}

void check(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw Failure(status, "{}", zap_last_error());
  }
}

}  // namespace

unsigned ListenerHandler::progress(int /*fd*/, unsigned events) {
  try {
    take_peers(events);
  } catch (const std::bad_alloc&) {
    constexpr unsigned kRetryMs = 100;
    zap_tp_timer(link(), kRetryMs);
  }
  return 0;
}

void watch(zap_link_t link, int fd, unsigned events) { check(zap_tp_watch(link, fd, events)); }

void identify(zap_link_t link, const std::string& identity) {
  check(zap_tp_identify(link, identity.c_str()));
}

std::string option(zap_link_t link, const char* name, const char* variable) {
  const char* value = zap_tp_option(link, name, 0);
  if (value != nullptr && (*value == 0 || zap_tp_option(link, name, 1) != nullptr)) {
    throw Failure(ZAP_ERR_PARAMETER, "'{}=' must be given once, with a value", name);
  }
  if (value == nullptr && variable != nullptr) {
    value = secure_getenv(variable);
  }
  return value == nullptr ? "" : value;
}

void vlog(zap_log_level level, fmt::string_view format, fmt::format_args args) {
  std::array<char, 1024> text{};
  fmt::vformat_to_n(text.data(), text.size() - 1, format, args);
  zap_tp_log(level, text.data());
}

void notify(zap_link_t link, zap_event_type_t type, Bytes data) {
  const zap_notice notice{sizeof notice, type, data.data(), data.size(), 0, 0, 0, 0};
  zap_tp_notify(link, &notice);
}

zap_transport handler_table(const char* name, std::size_t max_message, unsigned capabilities) {
  zap_transport table{};
  table.size = sizeof table;
  table.version = ZAP_TRANSPORT_VERSION;
  table.capabilities = capabilities;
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
    run_or_end_link(self, [&] { outcome = handler(self).transmit(ops); });
    return outcome;
  };
  table.progress = [](void* self, int fd, unsigned events) {
    unsigned outcome = 0;
    run_or_end_link(self, [&] { outcome = handler(self).progress(fd, events); });
    return outcome;
  };
  table.arm = [](void* self) { run_or_end_link(self, [&] { handler(self).arm(); }); };
  table.close = [](void* self) { run_or_end_link(self, [&] { handler(self).close(); }); };
  table.stop = [](void* self) { run_or_end_link(self, [&] { handler(self).stop(); }); };
  table.destroy = [](void* self) { delete &handler(self); };
  table.attach = [](void* self, std::uint64_t key, std::uint64_t length) {
    void* start = nullptr;
    run_or_end_link(self, [&] { start = handler(self).attach(key, length); });
    return start;
  };
  table.view = [](void* self, std::uint64_t key, std::uint64_t length) {
    return handler(self).view(key, length);
  };
  return table;
}

}  // namespace libzap
