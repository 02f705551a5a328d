#include "libzap/core/endpoint/dispatcher.hpp"

namespace libzap {

zap_event Dispatcher::event_for(const Item& item) const {
  zap_event event{item.event, item.status, nullptr, nullptr, 0, item.context, {}, ep_};
  if (item.event == ZAP_EVENT_ATOMIC_COMPLETE) {
    event.data = item.data;
    event.data_len = item.length;
  } else if (!item.done) {  // it came from the peer, and is no operation of ours
    event.map = item.map;
    event.data_len = item.length;
    const bool always_has_data =
        item.event == ZAP_EVENT_RECV_COMPLETE || item.event == ZAP_EVENT_REJECTED;
    event.data = item.length != 0 || always_has_data ? item.data : nullptr;
  }
  return event;
}

void Dispatcher::dispatch(Item& item, Overlay* overlay) {
  zap_event event = event_for(item);
  if (overlay != nullptr) {
    overlay->take(event, item.for_overlay);
  } else if (const zap_cb_fn_t callback = callback_.load(std::memory_order_relaxed)) {
    item.map = item.done ? item.map : nullptr;  // a peer's map is now the application's
    callback(ep_, &event);
  }
}

}  // namespace libzap
