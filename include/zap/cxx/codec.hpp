// The encoding of a method's argument and result. Include <zap/zap.hpp>.
#pragma once

#include <zap/rpc.h>

#include <array>
#include <bit>
#include <cstring>
#include <ranges>
#include <vector>
#include <zap/cxx/basics.hpp>

namespace libzap::inline v1 {

// Reports a call that ended without a reply. A handler can throw a CallError to set its own code.
class CallError : public Error {
 public:
  CallError(std::int32_t code, const std::string& cause, zap_rpc_outcome outcome = ZAP_RPC_FAILED)
      : Error(status_of(outcome), cause), outcome_(outcome), code_(code) {}

  [[nodiscard]] zap_rpc_outcome outcome() const noexcept { return outcome_; }
  [[nodiscard]] std::int32_t code() const noexcept { return code_; }

 private:
  static zap_err_t status_of(zap_rpc_outcome outcome) {
    constexpr std::array kByOutcome{ZAP_ERR_OK, ZAP_ERR_REMOTE_OPERATION, ZAP_ERR_TIMEOUT,
                                    ZAP_ERR_FLUSH, ZAP_ERR_NOT_CONNECTED};
    return kByOutcome.at(outcome);
  }

  zap_rpc_outcome outcome_;
  std::int32_t code_;
};

// Encodes and decodes a T. Specialise it for your own types; `encode` returns a contiguous range.
template <typename T>
struct Codec;

// The argument or result type of a method that has none.
struct Nothing {};

template <>
struct Codec<Nothing> {
  static std::span<const std::byte> encode(Nothing /*value*/) { return {}; }
  static Nothing decode(std::span<const std::byte> /*bytes*/) { return {}; }
};

// A Plain type is sent as it lies in memory, padding included. Both sides therefore need the same
// layout and byte order.
template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::ranges::view<T>;

template <Plain T>
struct Codec<T> {
  static std::span<const T> encode(const T& value) { return {&value, 1}; }

  static T decode(std::span<const std::byte> bytes) {
    std::array<std::byte, sizeof(T)> copy;
    if (bytes.size() != copy.size()) {
      throw CallError(ZAP_RPC_BAD_PAYLOAD, "the payload has " + std::to_string(bytes.size()) +
                                               " bytes, and its type " +
                                               std::to_string(copy.size()));
    }
    std::memcpy(copy.data(), bytes.data(), copy.size());
    if constexpr (std::is_same_v<T, bool>) {
      return copy[0] != std::byte{0};
    } else {
      return std::bit_cast<T>(copy);
    }
  }
};

namespace detail {

template <typename Sequence>
struct SequenceCodec {
  // NOLINTNEXTLINE(readability-redundant-typename): Clang needs it before version 16
  using Element = typename Sequence::value_type;

  static std::span<const Element> encode(const Sequence& value) { return value; }

  static Sequence decode(std::span<const std::byte> bytes) {
    if (bytes.size() % sizeof(Element) != 0) {
      throw CallError(ZAP_RPC_BAD_PAYLOAD, "the payload is not a whole number of elements");
    }
    Sequence value(bytes.size() / sizeof(Element), Element());
    if (!bytes.empty()) {
      std::memcpy(value.data(), bytes.data(), bytes.size());
    }
    return value;
  }
};

}  // namespace detail

template <>
struct Codec<std::string> : detail::SequenceCodec<std::string> {};

template <Plain T>
struct Codec<std::vector<T>> : detail::SequenceCodec<std::vector<T>> {};

}  // namespace libzap::inline v1
