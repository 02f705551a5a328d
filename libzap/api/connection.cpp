// The calls of zap_listen(3), zap_connect(3) and zap_close(3).
#include <zap/ext.h>

#include "libzap/api/arguments.hpp"

using namespace libzap;

namespace {

// Puts what was tried, and on what, before the cause of a failure.
template <typename Body>
void trying_to(std::string_view verb, std::string_view target, const Body& body) {
  try {
    body();
  } catch (const Failure& failure) {
    const std::string prefix = fmt::format("cannot {} {}: ", verb, target);
    if (std::string_view(failure.what()).starts_with(prefix)) {
      throw;
    }
    throw Failure(failure.status(), "{}{}", prefix, failure.what());
  }
}

Endpoint::Dial dial(std::vector<SocketAddress> candidates, std::string host, Bytes data, int pool,
                    bool blocking) {
  return {std::move(candidates), std::move(host), {data.begin(), data.end()}, pool, blocking};
}

zap_err_t connect_to(zap_ep_t ep, const sockaddr* address, socklen_t len, const char* data,
                     size_t data_len, int pool, bool blocking) {
  return guarded([&] {
    const SocketAddress place(address, len);
    trying_to("connect to", checked(ep).text_of(place), [&] {
      checked(ep).connect(nullptr, dial({place}, "", checked(data, data_len), pool, blocking));
    });
  });
}

}  // namespace

zap_err_t zap_listen(zap_ep_t ep, sockaddr* address, socklen_t len) {
  return guarded([&] {
    const SocketAddress place(address, len);
    trying_to("listen on", checked(ep).text_of(place),
              [&] { checked(ep).listen(nullptr, {place}); });
  });
}

zap_err_t zap_listen_addr(zap_ep_t ep, zap_addr_t address) {
  return guarded([&] {
    const Address& place = checked(address);
    trying_to("listen on", place.text, [&] { checked(ep).listen(&place, place.resolve()); });
  });
}

zap_err_t zap_accept(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len) {
  return zap_accept2(ep, callback, data, data_len, -1);
}

zap_err_t zap_accept2(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len, int pool) {
  return guarded([&] { checked(ep).accept(callback, checked(data, data_len), pool); });
}

zap_err_t zap_reject(zap_ep_t ep, char* data, size_t data_len) {
  return guarded([&] { checked(ep).reject(checked(data, data_len)); });
}

zap_err_t zap_connect(zap_ep_t ep, sockaddr* address, socklen_t len, char* data, size_t data_len) {
  return connect_to(ep, address, len, data, data_len, -1, false);
}

zap_err_t zap_connect2(zap_ep_t ep, sockaddr* address, socklen_t len, char* data, size_t data_len,
                       int pool) {
  return connect_to(ep, address, len, data, data_len, pool, false);
}

zap_err_t zap_connect_sync(zap_ep_t ep, sockaddr* address, socklen_t len, char* data,
                           size_t data_len) {
  return connect_to(ep, address, len, data, data_len, -1, true);
}

zap_err_t zap_connect_by_name(zap_ep_t ep, const char* host, const char* port, char* data,
                              size_t data_len) {
  std::vector<SocketAddress> candidates;
  if (guarded([&] { candidates = resolve(required(host, "the host"), port); }) != ZAP_ERR_OK) {
    return ZAP_ERR_RESOURCE;  // as in LDMS
  }
  return guarded([&] {
    checked(ep).connect(nullptr,
                        dial(std::move(candidates), host, checked(data, data_len), -1, true));
  });
}

zap_err_t zap_connect_addr(zap_ep_t ep, zap_addr_t address, const void* data, size_t data_len) {
  return guarded([&] {
    const Address& place = checked(address);
    trying_to("connect to", place.text, [&] {
      if (place.host == "*" || (place.port == 0 && place.path.empty())) {
        throw Failure(ZAP_ERR_PARAMETER, "* and port 0 are for listeners; name the server's");
      }
      checked(ep).connect(&place,
                          dial(place.resolve(), place.host, checked(data, data_len), -1, false));
    });
  });
}

zap_err_t zap_close(zap_ep_t ep) {
  return guarded([&] { checked(ep).close(Endpoint::Closing::kDrain); });
}

void zap_abort(zap_ep_t ep) {
  guarded([&] { checked(ep).close(Endpoint::Closing::kAbort); });
}
