// The calls of zap_get(3).
#include "libzap/core/plugin/transport.hpp"

#include <zap/ext.h>

#include "libzap/core/base/error.hpp"

using libzap::Transport;

zap_t zap_get(const char* name, zap_mem_info_fn_t /*mem_info*/) {
  zap_t transport = nullptr;
  const zap_err_t status = libzap::guarded(
      [&] { transport = &Transport::named(libzap::required(name, "the transport's name")); });
  if (status != ZAP_ERR_OK) {
    errno = status == ZAP_ERR_PARAMETER ? ENOENT : zap_zerr2errno(status);
  }
  return transport;
}

size_t zap_max_msg(zap_t transport) {
  return static_cast<Transport*>(transport)->plugin().max_message;
}

unsigned zap_capabilities(zap_t transport) {
  return static_cast<Transport*>(transport)->plugin().capabilities;
}

int zap_term(zap_t transport, int timeout_sec) {
  int result = 0;
  const zap_err_t status = libzap::guarded([&] {
    result = static_cast<Transport*>(libzap::required(transport, "the transport"))
                 ->terminate(timeout_sec);
  });
  return status == ZAP_ERR_OK ? result : zap_zerr2errno(status);
}
