// The calls of zap_new(3) and zap_ep_state(3).
#include "libzap/core/endpoint/endpoint.hpp"

#include <zap/ext.h>

#include <algorithm>
#include <array>

using libzap::Addressing;
using libzap::Endpoint;
using libzap::endpoint_of;
using libzap::Failure;
using libzap::guarded;
using libzap::required;

namespace {

using AddressText = std::array<char, 128>;

Addressing& addressing_of(zap_ep_t ep) {
  Endpoint& endpoint = endpoint_of(required(ep, "the endpoint"));
  endpoint.check_own_process();
  return endpoint.addressing();
}

template <typename Text>
const char* name_as_text(zap_ep_t ep, std::string (Addressing::*end)() const, Text& text) {
  text = {};
  guarded([&] { (addressing_of(ep).*end)().copy(text.data(), text.size() - 1); });
  return text.data();
}

}  // namespace

zap_ep_t zap_new(zap_t transport, zap_cb_fn_t callback) {
  zap_ep_t ep = nullptr;
  if (const zap_err_t status = zap_group_new_ep(&ep, nullptr, transport, callback);
      status != ZAP_ERR_OK) {
    errno = zap_zerr2errno(status);
  }
  return ep;
}

zap_err_t zap_group_new_ep(zap_ep_t* out, zap_group_t group, zap_t transport,
                           zap_cb_fn_t callback) {
  return guarded([&] {
    *required(out, "the place for the endpoint") = nullptr;
    auto& plugin = *static_cast<libzap::Transport*>(required(transport, "the transport"));
    auto* owner = static_cast<libzap::Group*>(group);
    *out = Endpoint::make(plugin, callback, owner, libzap::settings_in(owner)).release();
  });
}

void zap_free(zap_ep_t ep) {
  if (ep != nullptr) {
    guarded([&] { endpoint_of(ep).drop_user(); });
  }
}

void zap_get_ep(zap_ep_t ep, const char* /*name*/, const char* /*fn_name*/, int /*line_no*/) {
  endpoint_of(ep).add_user();
}

void zap_put_ep(zap_ep_t ep, const char* /*name*/, const char* /*fn_name*/, int /*line_no*/) {
  zap_free(ep);
}

void* zap_get_ucontext(zap_ep_t ep) { return endpoint_of(ep).context; }

void zap_set_ucontext(zap_ep_t ep, void* context) { endpoint_of(ep).context = context; }

// As in LDMS, no transport has priorities.
void zap_set_priority(zap_ep_t /*ep*/, int /*priority*/) {}

zap_ep_state_t zap_ep_state(zap_ep_t ep) { return endpoint_of(ep).state; }

int zap_ep_connected(zap_ep_t ep) { return zap_ep_state(ep) == ZAP_EP_CONNECTED ? 1 : 0; }

int zap_ep_closed(zap_ep_t ep) { return zap_ep_state(ep) == ZAP_EP_CLOSE ? 1 : 0; }

int zap_ep_listening(zap_ep_t ep) { return zap_ep_state(ep) == ZAP_EP_LISTENING ? 1 : 0; }

zap_err_t zap_get_name(zap_ep_t ep, sockaddr* local, sockaddr* remote, socklen_t* len) {
  return guarded([&] {
    const Addressing::Ends names = addressing_of(ep).ends();
    if (names.local.empty()) {
      throw Failure(ZAP_ERR_ENDPOINT, "the endpoint has no IP address");
    }
    const socklen_t room = std::min(*required(len, "the length"), names.local.size());
    std::memcpy(required(local, "the place for the local address"), names.local.get(), room);
    std::memcpy(required(remote, "the place for the remote address"), names.remote.get(), room);
    *len = names.local.size();
  });
}

const char* zap_ep_local_addr(zap_ep_t ep) {
  static thread_local AddressText text;
  return name_as_text(ep, &Addressing::local_text, text);
}

const char* zap_ep_peer_addr(zap_ep_t ep) {
  static thread_local AddressText text;
  return name_as_text(ep, &Addressing::remote_text, text);
}

const char* zap_listener_fault(zap_ep_t ep) {
  static thread_local std::array<char, 384> text;
  return name_as_text(ep, &Addressing::fault, text);
}

const char* zap_listener_rails(zap_ep_t ep) {
  static thread_local std::string text;
  text.clear();
  guarded([&] { text = addressing_of(ep).rails(); });
  return text.c_str();
}

zap_err_t zap_listener_keep_socket(zap_ep_t ep, int* out) {
  return guarded([&] {
    *required(out, "the place for the descriptor") = -1;
    *out = addressing_of(ep).keep_socket().release();
  });
}

void zap_ep_traffic(zap_ep_t ep, zap_traffic* out) {
  *out = endpoint_of(ep).addressing().traffic.total();
}

const char* zap_ep_peer_identity(zap_ep_t ep) {
  const char* identity = "";
  guarded([&] { identity = endpoint_of(required(ep, "the endpoint")).peer_identity(); });
  return identity;
}

zap_link_type zap_ep_link_type(zap_ep_t ep, sockaddr* destination, size_t len) {
  const libzap::NoCancellation no_cancellation;
  const auto link_type = endpoint_of(ep).plugin().link_type;
  return link_type == nullptr ? ZAP_LINK_SOCK : link_type(destination, len);
}

pthread_t zap_ep_thread(zap_ep_t ep) {
  const libzap::IoThread* thread = endpoint_of(ep).thread;
  return thread == nullptr ? 0 : thread->handle();
}

pid_t zap_ep_thread_id_get(zap_ep_t ep) {
  libzap::IoThread* thread = endpoint_of(ep).thread;
  return thread == nullptr ? -1 : thread->stats().tid();
}

uint64_t zap_ep_sq_sz(zap_ep_t ep) { return endpoint_of(ep).connection().outstanding(); }
