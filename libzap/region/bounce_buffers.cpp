#include "libzap/region/bounce_buffers.hpp"

namespace libzap::region {

std::unique_ptr<MappedBuffer> BounceBuffers::take(std::size_t size) {
  Spares& spares = spares_for(size);
  const std::lock_guard lock(mutex_);
  return spares.count > 0 ? std::move(spares.buffers[--spares.count])
                          : std::make_unique<MappedBuffer>(spares.buffer_size);
}

void BounceBuffers::pack(Bounce& bounce, zap_op_kind kind, std::span<const zap_range> ranges) {
  std::size_t size = 0;
  for (const zap_range& range : ranges) {
    size += range.len;
  }
  bounce.buffer = take(size);
  bounce.ranges.clear();
  unsigned char* next = pointer_to(bounce.buffer->map().address());
  for (const zap_range& range : ranges) {
    if (kind == ZAP_OP_WRITE) {
      copy_to(next, bytes_at(range.buf, range.len));
    }
    append_range(bounce.ranges, {range.offset, next, range.len});
    next += range.len;
  }
}

void BounceBuffers::unpack(Bounce& bounce, zap_op_kind kind,
                           std::span<const zap_range> ranges) noexcept {
  std::unique_ptr<MappedBuffer> buffer = std::move(bounce.buffer);
  Bytes rest = buffer->bytes();
  for (const zap_range& range : kind == ZAP_OP_READ ? ranges : ranges.first(0)) {
    copy_to(static_cast<unsigned char*>(range.buf), rest.first(range.len));
    rest = rest.subspan(range.len);
  }
  Spares& spares = spares_for(size_of(buffer));
  if (const std::lock_guard lock(mutex_); spares.count < spares.buffers.size()) {
    spares.buffers[spares.count++] = std::move(buffer);
  }
}

}  // namespace libzap::region
