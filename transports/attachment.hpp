#pragma once

#include <zap/transport.h>

#include <atomic>
#include <memory>

#include "transports/plugin.hpp"

namespace libzap {

// An object that refers to a map's memory: a registration or a window. It is destroyed by the
// map's last zap_unmap(), or with this, whichever comes first. Use it under a pin.
template <typename Handle>
class Attachment : public zap_hook, Immovable {
 public:
  // Null if the map is being unmapped. With an `owner`, zap_tp_find_hook() finds it.
  static std::unique_ptr<Attachment> make(zap_map_t map, Handle handle, const void* owner) {
    auto attachment = std::make_unique<Attachment>(std::move(handle), owner);
    if (!zap_tp_hook(map, attachment.get())) {
      return nullptr;
    }
    attachment->map_ = map;
    return attachment;
  }

  Attachment(Handle handle, const void* hook_owner)
      : zap_hook{&Attachment::withdraw, hook_owner, {}}, handle_(std::move(handle)) {}

  // A hook runs under its map's lock, which other connections need, so the slow part comes first.
  ~Attachment() {
    if (map_ != nullptr) {
      if (const Pin pin(map_); pin) {
        handle_.reset();
      }
      zap_tp_unhook(map_, this);
    }
  }

  [[nodiscard]] auto* get() const { return handle_.get(); }
  [[nodiscard]] bool unmapped() const { return unmapped_; }

 private:
  static void withdraw(zap_hook* hook) {
    auto& attachment = *static_cast<Attachment*>(hook);
    attachment.handle_.reset();
    attachment.unmapped_ = true;
  }

  zap_map_t map_ = nullptr;
  std::atomic<bool> unmapped_ = false;
  Handle handle_;
};

// zap_unmap() leaves an empty attachment behind. This says when to clear those out of a container:
// each time that it has doubled.
class SweepSchedule {
 public:
  template <typename Container, typename Unmapped>
  void sweep_if_due(Container& attachments, const Unmapped& unmapped) {
    if (attachments.size() >= due_at_) {
      erase_if(attachments, unmapped);
      due_at_ = 2 * attachments.size() + 16;
    }
  }

 private:
  std::size_t due_at_ = 0;
};

}  // namespace libzap
