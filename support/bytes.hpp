#pragma once

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace libzap {

using Bytes = std::span<const unsigned char>;
using MutableBytes = std::span<unsigned char>;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

inline Bytes bytes_at(const void* data, std::size_t length) {
  return {static_cast<const unsigned char*>(data), length};
}

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

template <typename T = unsigned char>
T* pointer_to(std::uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): zap names memory by its owner's address.
  return reinterpret_cast<T*>(static_cast<std::uintptr_t>(address));
}

// Unlike memcpy, this allows an empty span with no memory behind it.
inline void copy_to(unsigned char* destination, Bytes source) {
  if (!source.empty()) {
    std::memcpy(destination, source.data(), source.size());
  }
}

// Returns whether [address, address + length) lies within [base, base + size). The arithmetic
// cannot overflow.
constexpr bool range_within(std::uint64_t address, std::uint64_t length, std::uint64_t base,
                            std::uint64_t size) {
  return address >= base && length <= size && address - base <= size - length;
}

// Converts between this host's byte order and big-endian, in either direction.
template <std::unsigned_integral T>
constexpr T big_endian(T value) {
  if constexpr (std::endian::native == std::endian::big) {
    return value;
  } else if constexpr (sizeof(T) == 2) {
    return __builtin_bswap16(value);
  } else if constexpr (sizeof(T) == 4) {
    return __builtin_bswap32(value);
  } else {
    return __builtin_bswap64(value);
  }
}

// These functions load and store a field at any alignment. The caller has checked that `bytes` is
// long enough.

template <std::unsigned_integral T>
T load(Bytes bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, bytes.subspan(offset, sizeof value).data(), sizeof value);
  return value;
}

template <std::unsigned_integral T>
void store(MutableBytes bytes, std::size_t offset, T value) {
  std::memcpy(bytes.subspan(offset, sizeof value).data(), &value, sizeof value);
}

template <std::unsigned_integral T>
T load_be(Bytes bytes, std::size_t offset) {
  return big_endian(load<T>(bytes, offset));
}

template <std::unsigned_integral T>
void store_be(MutableBytes bytes, std::size_t offset, T value) {
  store(bytes, offset, big_endian(value));
}

}  // namespace libzap
