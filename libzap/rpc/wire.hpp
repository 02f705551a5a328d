// The greeting and the messages of the RPC protocol, as bytes. docs/wire.md has the layouts.
#pragma once

#include <array>
#include <optional>

#include "support/bytes.hpp"

namespace libzap::rpc {

constexpr std::size_t kWidestWindow = 1024;

// A full window of these, each way, stays well under the usual cap on queued bytes.
constexpr std::size_t kLongestInline = 64 * kKiB;

// The data of a connect and of its accept: how many calls this side takes at once.
std::array<unsigned char, 8> encode_greeting(std::size_t window);
std::optional<std::size_t> decode_greeting(Bytes bytes);

enum class Kind : std::uint8_t { kCall = 1, kReply, kFailure, kCancel, kRelease, kShare };

struct Header {
  static constexpr std::size_t kSize = 16;  // which keeps a payload aligned

  Kind kind{};
  std::uint16_t slot = 0;    // of the window, which the call holds until it is answered
  std::uint32_t serial = 0;  // tells the calls of one slot apart
  std::uint32_t word = 0;    // a call's method, or a failure's code

  bool operator==(const Header&) const = default;
};

std::array<unsigned char, Header::kSize> encode(const Header& header);

// Throws Failure if the message does not start with one.
Header decode(Bytes message);

}  // namespace libzap::rpc
