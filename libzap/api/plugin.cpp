// The calls that zap/transport.h offers to plugins.
#include "libzap/core/plugin/link.hpp"

using libzap::attempt;
using libzap::Link;
using libzap::map_of;
using libzap::set_error;

namespace {

Link& link_of(zap_link_t link) { return *static_cast<Link*>(link); }

}  // namespace

zap_err_t zap_tp_error(zap_err_t status, const char* cause) { return set_error(status, cause); }

void zap_tp_log(zap_log_level level, const char* text) { libzap::log(level, text); }

const char* zap_tp_option(zap_link_t link, const char* name, size_t index) {
  if (const auto& address = link_of(link).addressing().address()) {
    for (const auto& option : address->options) {
      if (option.name == name && index-- == 0) {
        return option.value.c_str();
      }
    }
  }
  return nullptr;
}

unsigned zap_tp_handshake_timeout_ms(zap_link_t link) {
  return static_cast<unsigned>(link_of(link).settings().handshake_timeout.count());
}

unsigned zap_tp_peer_timeout_ms(zap_link_t link) {
  return static_cast<unsigned>(link_of(link).settings().peer_timeout.count());
}

unsigned zap_tp_queue_depth(zap_link_t link) { return link_of(link).settings().queue_depth; }

zap_err_t zap_tp_watch(zap_link_t link, int fd, unsigned events) {
  return attempt([&] { link_of(link).watch(fd, events); }, set_error);
}

void zap_tp_timer(zap_link_t link, unsigned milliseconds) {
  link_of(link).set_timer(libzap::Clock::now() + std::chrono::milliseconds(milliseconds));
}

void zap_tp_names(zap_link_t link, const sockaddr* local, const sockaddr* remote) {
  link_of(link).addressing().set_ends(libzap::SocketAddress::of(local),
                                      libzap::SocketAddress::of(remote));
}

const char* zap_tp_host(zap_link_t link) { return link_of(link).addressing().host(); }

void zap_tp_need_fence(zap_link_t link) { link_of(link).addressing().need_fence(); }

void zap_tp_fault(zap_link_t listener, const char* cause) {
  link_of(listener).addressing().set_fault(cause);
}

zap_err_t zap_tp_rails(zap_link_t listener, const sockaddr_storage* addresses, size_t count) {
  return libzap::guarded([&] {
    std::vector<libzap::SocketAddress> all;
    for (const sockaddr_storage& address :
         std::span(addresses, std::min(count, libzap::kMostRails))) {
      all.emplace_back(reinterpret_cast<const sockaddr*>(&address), sizeof address);
    }
    link_of(listener).addressing().set_rails(std::move(all));
  });
}

void zap_tp_socket(zap_link_t listener, int fd) { link_of(listener).addressing().set_socket(fd); }

bool zap_tp_socket_is_kept(zap_link_t listener) {
  return link_of(listener).addressing().is_socket_kept();
}

void zap_tp_served(zap_link_t link, zap_map_t map, uint64_t read_bytes, uint64_t written_bytes) {
  link_of(link).addressing().traffic.add({read_bytes, written_bytes});
  map_of(map).note_served({read_bytes, written_bytes});
}

zap_err_t zap_tp_identify(zap_link_t link, const char* identity) {
  return attempt([&] { link_of(link).addressing().set_identity(identity); }, set_error);
}

void zap_tp_withdraw_view(zap_view* view) { libzap::ViewReference::withdraw(*view); }

zap_err_t zap_tp_incoming(zap_link_t listener, zap_err_t (*start)(zap_link_t, void*, void**),
                          void* argument) {
  const auto begin = [&](zap_link_t link, void** self) { return start(link, argument, self); };
  return attempt([&] { link_of(listener).on_peer(begin); }, set_error);
}

void* zap_tp_buffer(zap_link_t link, size_t length) {
  void* buffer = nullptr;
  attempt([&] { buffer = link_of(link).buffer(length); }, set_error);
  return buffer;
}

void zap_tp_notify(zap_link_t link, const zap_notice* notice) {
  attempt([&] { link_of(link).notify(*notice); },
          [&](zap_err_t status, const char* cause) {
            link_of(link).end(status, cause);
            return status;
          });
}

void zap_tp_complete(zap_link_t link, zap_op* op, zap_err_t status) {
  link_of(link).complete(*static_cast<libzap::Item*>(op), status);
}

void zap_tp_end(zap_link_t link, zap_err_t status, const char* cause) {
  link_of(link).end(status, cause);
}

uint32_t zap_tp_grant(zap_link_t link, zap_map_t map) {
  std::uint32_t key = 0;
  attempt([&] { key = link_of(link).grants().grant(map_of(map)); }, set_error);
  return key;
}

zap_err_t zap_tp_lookup(zap_link_t link, uint32_t key, uint64_t address, uint64_t length,
                        zap_access_t access, zap_map_t* map) {
  const zap_err_t status = link_of(link).grants().lookup(key, address, length, access, *map);
  if (status != ZAP_ERR_OK) {
    link_of(link).on_refused_request(key, address, length);
  }
  return status;
}

zap_err_t zap_tp_grant_as(zap_link_t link, zap_map_t map, uint32_t key) {
  return attempt([&] { link_of(link).grants().grant_as(map_of(map), key); }, set_error);
}

zap_err_t zap_tp_serve_atomic(zap_link_t link, uint32_t key, uint64_t address, zap_atomic* atomic) {
  const zap_err_t status = link_of(link).grants().serve_atomic(key, address, *atomic);
  if (status != ZAP_ERR_OK) {
    link_of(link).on_refused_request(key, address, sizeof atomic->previous);
  } else {
    link_of(link).addressing().traffic.add({0, sizeof atomic->previous});
  }
  return status;
}

unsigned zap_tp_map_access(zap_map_t map) { return map_of(map).access(); }

uint64_t zap_tp_longest_map() { return libzap::Map::longest_shareable(); }

bool zap_tp_pin(zap_map_t map) { return map_of(map).pin(); }

void zap_tp_unpin(zap_map_t map) { map_of(map).unpin(); }

bool zap_tp_hook(zap_map_t map, zap_hook* hook) { return map_of(map).hook(hook); }

zap_hook* zap_tp_find_hook(zap_map_t map, const void* owner) {
  return map_of(map).find_hook(owner);
}

void zap_tp_unhook(zap_map_t map, zap_hook* hook) { map_of(map).unhook(hook); }
