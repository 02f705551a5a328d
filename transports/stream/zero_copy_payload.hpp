#pragma once

#include <atomic>

#include "support/buffer.hpp"
#include "transports/plugin.hpp"

namespace libzap::stream {

// A large payload, which is written from where it lies. If that is in a map, and the map goes
// before the last byte does, the frame must still be finished: so zap_unmap() copies the rest.
class ZeroCopyPayload : zap_hook, Immovable {
 public:
  ZeroCopyPayload() : zap_hook{&ZeroCopyPayload::copy_before_unmap, nullptr, {}} {}
  ~ZeroCopyPayload() { end(); }

  // `map` is null or pinned. False if it is being unmapped.
  bool begin(Bytes bytes, zap_map_t map);

  // What is left, which stays valid until unpin(). Throws Failure if it has been lost.
  Bytes pin();
  void consume(std::size_t count) { rest_ = rest_.subspan(count); }
  void unpin() { pin_.drop(); }

  void end();

 private:
  static void copy_before_unmap(zap_hook* hook) noexcept;

  zap_map_t map_ = nullptr;
  Pin pin_;
  std::atomic<bool> in_use_ = false;

  // While there is a map, its pin or its hook's turn guards these.
  Bytes rest_;
  Buffer copy_;
  bool lost_ = false;
};

}  // namespace libzap::stream
