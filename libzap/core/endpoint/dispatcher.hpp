#pragma once

#include <memory>

#include "libzap/core/endpoint/overlay.hpp"
#include "libzap/core/memory/item.hpp"

namespace libzap {

// Passes an endpoint's events to the application's callback, or to an overlay in its place.
class Dispatcher : Immovable {
 public:
  Dispatcher(zap_ep_t ep, zap_cb_fn_t callback) : ep_(ep), callback_(callback) {}

  [[nodiscard]] zap_cb_fn_t callback() const { return callback_; }
  void set_callback(zap_cb_fn_t callback) { callback_ = callback; }

  // The overlay is set before a listen, connect or accept. From then on, only the endpoint's
  // thread uses it, and drops a connection's overlay after the terminal event.
  void set_overlay(std::shared_ptr<Overlay> overlay) {
    overlaid_ = overlay != nullptr;
    overlay.swap(overlay_);
  }
  void drop_overlay() { overlay_.reset(); }
  [[nodiscard]] const std::shared_ptr<Overlay>& overlay() const { return overlay_; }

  // Whether an overlay has been set, even if it has been dropped since. Any thread may ask.
  [[nodiscard]] bool is_overlaid() const { return overlaid_; }

  [[nodiscard]] zap_event event_for(const Item& item) const;
  void dispatch(Item& item) { dispatch(item, overlay_.get()); }
  void dispatch(Item& item, Overlay* overlay);

 private:
  zap_ep_t ep_;
  std::atomic<zap_cb_fn_t> callback_;
  std::shared_ptr<Overlay> overlay_;
  std::atomic<bool> overlaid_ = false;
};

}  // namespace libzap
