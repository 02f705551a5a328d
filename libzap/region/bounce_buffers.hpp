#pragma once

#include <array>
#include <mutex>

#include "libzap/core/memory/mapped_buffer.hpp"
#include "libzap/region/ranges.hpp"

namespace libzap::region {

// A client's spare memory that stays registered with its adapter. Blocking calls copy through it,
// and never register the caller's buffer: the library could not tell when such a registration had
// gone stale. Any thread may use it.
class BounceBuffers {
 public:
  static constexpr std::size_t kLongest = 256 * kKiB;

  // Stands in for the caller's buffers during one operation.
  struct Bounce {
    std::unique_ptr<MappedBuffer> buffer;
    std::vector<zap_range> ranges;  // the caller's, packed into the buffer
  };

  // These come before and after an operation. Its ranges have at most kLongest bytes in all.
  void pack(Bounce& bounce, zap_op_kind kind, std::span<const zap_range> ranges);
  void unpack(Bounce& bounce, zap_op_kind kind, std::span<const zap_range> ranges) noexcept;

 private:
  struct Spares {
    std::size_t buffer_size;
    std::size_t count = 0;
    std::array<std::unique_ptr<MappedBuffer>, 16> buffers{};
  };

  Spares& spares_for(std::size_t size) { return size <= short_.buffer_size ? short_ : long_; }
  std::unique_ptr<MappedBuffer> take(std::size_t size);

  std::mutex mutex_;
  Spares short_{16 * kKiB};
  Spares long_{kLongest};
};

}  // namespace libzap::region
