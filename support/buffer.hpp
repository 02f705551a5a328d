#pragma once

#include <memory>
#include <utility>

#include "support/bytes.hpp"

namespace libzap {

// Reusable memory that, unlike a vector's, is not zeroed before it is overwritten. It has no lock,
// so its owner lets one thread use it at a time.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    data_ = std::move(other.data_);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  // Returns `size` bytes. If the buffer has to grow for that, its content is lost.
  MutableBytes reserve(std::size_t size) {
    if (size > capacity_) {
      data_ = std::make_unique_for_overwrite<unsigned char[]>(size);
      capacity_ = size;
    }
    return {data_.get(), size};
  }

  void release() {
    data_.reset();
    capacity_ = 0;
  }

  [[nodiscard]] unsigned char* data() const { return data_.get(); }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  std::unique_ptr<unsigned char[]> data_;
  std::size_t capacity_ = 0;
};

}  // namespace libzap
