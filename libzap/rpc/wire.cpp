#include "libzap/rpc/wire.hpp"

#include <algorithm>

#include "support/failure.hpp"

namespace libzap::rpc {
namespace {

constexpr std::array<unsigned char, 5> kMagic{0x89, 'z', 'r', 'p', 'c'};
constexpr unsigned char kVersion = 1;

}  // namespace

std::array<unsigned char, 8> encode_greeting(std::size_t window) {
  std::array<unsigned char, 8> bytes{};
  copy_to(bytes.data(), kMagic);
  bytes[5] = kVersion;
  store_be(bytes, 6, static_cast<std::uint16_t>(window));
  return bytes;
}

// A later version is one that also speaks this, and may add bytes.
std::optional<std::size_t> decode_greeting(Bytes bytes) {
  if (bytes.size() < 8 || !std::ranges::equal(bytes.first(kMagic.size()), kMagic) ||
      bytes[5] < kVersion || load_be<std::uint16_t>(bytes, 6) == 0) {
    return std::nullopt;
  }
  return std::min<std::size_t>(load_be<std::uint16_t>(bytes, 6), kWidestWindow);
}

std::array<unsigned char, Header::kSize> encode(const Header& header) {
  std::array<unsigned char, Header::kSize> bytes{static_cast<unsigned char>(header.kind)};
  store_be(bytes, 2, header.slot);
  store_be(bytes, 4, header.serial);
  store_be(bytes, 8, header.word);
  return bytes;
}

Header decode(Bytes message) {
  if (message.size() < Header::kSize || Kind{message[0]} < Kind::kCall ||
      Kind{message[0]} > Kind::kShare || message[1] != 0 || load<std::uint32_t>(message, 12) != 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a message that is no part of a call");
  }
  return {Kind{message[0]}, load_be<std::uint16_t>(message, 2), load_be<std::uint32_t>(message, 4),
          load_be<std::uint32_t>(message, 8)};
}

}  // namespace libzap::rpc
