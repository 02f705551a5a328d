#pragma once

#include <memory>

#include "libzap/core/memory/map.hpp"
#include "support/buffer.hpp"

namespace libzap {

// Heap memory with a map of it. RPC shares one for each payload that is too long for a message.
class MappedBuffer : Immovable {
 public:
  explicit MappedBuffer(Bytes content) : MappedBuffer(content.size(), ZAP_ACCESS_READ) {
    copy_to(buffer_.data(), content);
  }

  explicit MappedBuffer(std::size_t size, zap_access_t access = ZAP_ACCESS_NONE)
      : map_(new Map(address_of(buffer_.reserve(size).data()), size, access)) {}

  ~MappedBuffer() { map_->drop_user(); }

  [[nodiscard]] Map& map() const { return *map_; }
  [[nodiscard]] Bytes bytes() const { return {buffer_.data(), map_->length()}; }

 private:
  Buffer buffer_;
  Map* map_;
};

inline std::size_t size_of(const std::unique_ptr<MappedBuffer>& buffer) {
  return buffer ? buffer->bytes().size() : 0;
}

}  // namespace libzap
