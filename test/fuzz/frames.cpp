// A connection of the stream protocol, from its first byte, with an application that shares, moves
// and unmaps meanwhile.
#include <zap/ext.h>

#include <algorithm>
#include <memory>

#include "test/fuzz/rig.hpp"

namespace libzap::fuzz {
namespace {

// On the heap, so that the sanitizer sees a touch beyond it or after it.
struct HeapMap : Immovable {
  HeapMap(std::size_t size, unsigned access) : bytes(size, 'm') {
    zap_map(&map, bytes.data(), size, static_cast<zap_access_t>(access));
  }
  ~HeapMap() { zap_unmap(map); }

  [[nodiscard]] char* data() { return bytes.data(); }

  std::vector<char> bytes;
  zap_map_t map = nullptr;
};

struct Application : Immovable {
  ~Application() {
    promise(open_operations == 0, "each operation completes once");
    promise(ep == nullptr || ended, "a connection has a terminal event");
    promise(std::ranges::count(fixed.bytes, 'm') == std::ssize(fixed.bytes), "rights hold");
    zap_unmap(remote);
    zap_free(ep);
  }

  static void on_event(zap_ep_t from, zap_event_t event) {
    Application& self = *static_cast<Application*>(zap_get_ucontext(from));
    promise(!self.ended, "no event follows the terminal one");
    self.last_data.assign(event->data, event->data + event->data_len);
    if (self.ep == nullptr) {
      self.ep = from;
      event->type == ZAP_EVENT_CONNECT_REQUEST ? void(zap_accept(from, on_event, nullptr, 0))
                                               : zap_get_ep(from, "", "", 0);
    }
    if (event->map != nullptr) {
      zap_unmap(std::exchange(self.remote, event->map));
    }
    self.open_operations -= event->context != nullptr ? 1 : 0;
    self.ended = event->type == ZAP_EVENT_DISCONNECTED || event->type == ZAP_EVENT_REJECTED ||
                 event->type == ZAP_EVENT_CONNECT_ERROR;
    if (self.closing) {
      zap_close(from);
    }
  }

  zap_err_t submit(Input& input) {
    const std::size_t length = small_or_any<std::uint16_t>(input);
    char* there = remote == nullptr ? nullptr : zap_map_addr(remote);
    switch (input.ConsumeIntegral<std::uint8_t>() % 4) {
      case 0:
        return zap_read(ep, remote, there, open->map, open->data(), length, this);
      case 1:
        return zap_write(ep, open->map, open->data(), remote, there, length, this);
      case 2:
        return zap_fetch_add(ep, remote, there, 1, this);
      default:
        return zap_send_mapped(ep, open->map, open->data(), length, this);
    }
  }

  void act(Input& input) {
    const auto choice = input.ConsumeIntegral<std::uint8_t>();
    if (choice < 64) {
      zap_share(ep, choice % 2 == 0 ? fixed.map : open->map, nullptr, 0);
    } else if (choice < 96) {
      open = std::make_unique<HeapMap>(kOpenSize, ZAP_ACCESS_READ | ZAP_ACCESS_WRITE);
    } else if (choice < 250) {
      open_operations += submit(input) == ZAP_ERR_OK ? 1 : 0;
    } else {
      closing = true;
    }
  }

  static constexpr std::size_t kOpenSize = 20'000;  // which is lent, and read into directly

  HeapMap fixed{10, ZAP_ACCESS_READ};
  std::unique_ptr<HeapMap> open =
      std::make_unique<HeapMap>(kOpenSize, ZAP_ACCESS_READ | ZAP_ACCESS_WRITE);
  zap_ep_t ep = nullptr;
  zap_map_t remote = nullptr;
  Octets last_data;
  int open_operations = 0;
  bool closing = false;
  bool ended = false;
};

}  // namespace

void frames(Input& input) {
  using enum stream::FrameType;
  Application application;
  const bool active = input.ConsumeBool();
  Rig rig(active, Application::on_event, &application);
  if (const auto features = input.ConsumeIntegral<std::uint8_t>(); features < 200) {
    rig.send(encode_greeting(active ? kAccepted : kConnect, {}, features));
    active ? void() : rig.send({.type = kAcknowledged});
  }
  while (input.remaining_bytes() > 0 && !application.ended) {
    if (input.ConsumeBool()) {
      rig.misbehave(input);
    } else {
      application.act(input);
      rig.settle();
    }
  }
}

}  // namespace libzap::fuzz
