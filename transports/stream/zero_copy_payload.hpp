#pragma once

#include <atomic>

#include "support/buffer.hpp"
#include "transports/plugin.hpp"

namespace libzap::stream {

// A large payload, which is written to the pipe from where it lies. If it lies in a map that is
// unmapped before the last byte is written, the frame must still be finished, so zap_unmap() copies
// the rest. An Output owns it and uses it under the link's lock, but its hook runs on the thread
// that unmaps.
class ZeroCopyPayload : zap_hook, Immovable {
 public:
  ZeroCopyPayload() : zap_hook{&ZeroCopyPayload::copy_before_unmap, nullptr, {}} {}
  ~ZeroCopyPayload() { end(); }

  // Starts to refer to `bytes`, which lie in `map` unless that is null. The map must be pinned.
  // Returns false if it is being unmapped.
  bool begin(Bytes bytes, zap_map_t map);

  // Returns the unwritten bytes, which stay valid until unpin(). Throws Failure if the map was
  // unmapped and they could not be copied.
  Bytes pin();
  void consume(std::size_t count) { rest_ = rest_.subspan(count); }
  void unpin() { pin_.drop(); }

  void end();

 private:
  static void copy_before_unmap(zap_hook* hook) noexcept;

  zap_map_t map_ = nullptr;
  Pin pin_;
  std::atomic<bool> in_use_ = false;

  // While there is a map, only the holder of pin_ or the running hook may touch these.
  Bytes rest_;
  Buffer copy_;
  bool lost_ = false;
};

}  // namespace libzap::stream
