#pragma once

#include <zap/transport.h>

#include <atomic>
#include <memory>

#include "transports/plugin.hpp"

namespace libzap {

// Owns an object that refers to a map's memory: a registration or a window. The map's last
// zap_unmap() or this class's destructor destroys that object, whichever comes first. Any thread
// may use the object while it holds a pin on the map.
template <typename Handle>
class Attachment : public zap_hook, Immovable {
 public:
  // Hooks `handle` to `map`. Returns null if the map is being unmapped. If `owner` is not null,
  // zap_tp_find_hook() finds the attachment by it.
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

  // A hook runs under its map's lock, which other connections need, so this destroys the handle,
  // which is slow, before it unhooks.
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

// zap_unmap() leaves an empty attachment behind. This class clears those out of a container each
// time that the container has doubled. The container's owner holds it, under the same lock.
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
