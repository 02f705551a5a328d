// Structs as bytes, for the region protocol and for checkpoints. docs/wire.md has the encoding.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "support/bytes.hpp"
#include "support/failure.hpp"

namespace libzap::region {

// A struct whose static `fields(self)` ties its members, in their order as bytes. Members are only
// ever added at the end: a reader skips those that it does not know, and leaves absent ones alone.
template <typename T>
concept Message = requires(T message) { T::fields(message); };

inline Bytes bytes_of(std::string_view text) { return bytes_at(text.data(), text.size()); }

class Encoder {
 public:
  void put(std::uint64_t number) { append(number); }

  void put(const std::string& text) {
    append(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }

  template <typename T>
  void put(const std::vector<T>& list) {
    append(static_cast<std::uint32_t>(list.size()));
    for (const T& element : list) {
      put(element);
    }
  }

  template <Message T>
  void put(const T& message) {
    Encoder inner;
    std::apply([&](const auto&... field) { (inner.put(field), ...); }, T::fields(message));
    put(inner.bytes_);
  }

  std::string take() { return std::move(bytes_); }

 private:
  template <std::unsigned_integral T>
  void append(T number) {
    number = big_endian(number);
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  std::string bytes_;
};

// Throws Failure for bytes that end too soon.
class Decoder {
 public:
  explicit Decoder(Bytes bytes) : rest_(bytes) {}

  void get(std::uint64_t& number) { number = load_be<std::uint64_t>(take(sizeof number), 0); }

  void get(std::string& text) {
    const Bytes bytes = take(count());
    text.assign(bytes.begin(), bytes.end());
  }

  template <typename T>
  void get(std::vector<T>& list) {
    constexpr std::size_t kLongest = 1 << 20;  // an element can be far larger than its bytes
    const std::size_t length = count();
    if (length > kLongest) {
      throw Failure(ZAP_ERR_TRANSPORT, "a message has a list of {} elements", length);
    }
    while (list.size() < length) {
      get(list.emplace_back());
    }
  }

  template <Message T>
  void get(T& message) {
    Decoder inner(take(count()));
    std::apply([&](auto&... field) { ((inner.rest_.empty() ? void() : inner.get(field)), ...); },
               T::fields(message));
  }

 private:
  std::size_t count() { return load_be<std::uint32_t>(take(sizeof(std::uint32_t)), 0); }

  Bytes take(std::size_t length) {
    if (length > rest_.size()) {
      throw Failure(ZAP_ERR_TRANSPORT, "a message ends in the middle of a field");
    }
    return std::exchange(rest_, rest_.subspan(length)).first(length);
  }

  Bytes rest_;
};

template <typename T>
std::string encode(const T& value) {
  Encoder encoder;
  encoder.put(value);
  return encoder.take();
}

template <typename T>
T decode(std::string_view bytes) {
  T value{};
  Decoder(bytes_of(bytes)).get(value);
  return value;
}

}  // namespace libzap::region
