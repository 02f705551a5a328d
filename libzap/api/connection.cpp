// The calls of zap_listen(3), zap_connect(3) and zap_close(3).
#include <zap/ext.h>

#include "libzap/api/arguments.hpp"

using namespace libzap;

namespace {

zap_err_t connect_to(zap_ep_t ep, const sockaddr* address, socklen_t len, const char* data,
                     size_t data_len, int pool, bool blocking) {
  return guarded([&] {
    const SocketAddress place(address, len);
    trying_to("connect to", checked(ep).addressing().text_of(place), [&] {
      checked(ep).connect(nullptr, {place}, {"", checked(data, data_len), pool, blocking});
    });
  });
}

}  // namespace

zap_err_t zap_listen(zap_ep_t ep, sockaddr* address, socklen_t len) {
  return guarded([&] {
    const SocketAddress place(address, len);
    trying_to("listen on", checked(ep).addressing().text_of(place),
              [&] { checked(ep).listen(nullptr, {place}); });
  });
}

zap_err_t zap_listen_addr(zap_ep_t ep, zap_addr_t address) {
  return guarded([&] { checked(ep).listen(checked(address)); });
}

zap_err_t zap_accept(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len) {
  return zap_accept2(ep, callback, data, data_len, -1);
}

zap_err_t zap_accept2(zap_ep_t ep, zap_cb_fn_t callback, char* data, size_t data_len, int pool) {
  return guarded([&] { checked(ep).connection().accept(callback, checked(data, data_len), pool); });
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
    checked(ep).connect(nullptr, std::move(candidates), {host, checked(data, data_len), -1, true});
  });
}

zap_err_t zap_connect_addr(zap_ep_t ep, zap_addr_t address, const void* data, size_t data_len) {
  return guarded([&] {
    const Address& place = checked(address);
    checked(ep).connect(place, look_up_server(place), checked(data, data_len));
  });
}

zap_err_t zap_close(zap_ep_t ep) {
  return guarded([&] { checked(ep).close(Connection::Closing::kDrain); });
}

void zap_abort(zap_ep_t ep) {
  guarded([&] { checked(ep).abort(); });
}
