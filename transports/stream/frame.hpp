// The frames of the stream protocol, as bytes. docs/wire.md has the layouts.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "support/bytes.hpp"

namespace libzap::stream {

enum class FrameType : std::uint16_t {
  kConnect = 1,
  kSend = 2,
  kRendezvous = 3,
  kReadRequest = 4,
  kReadResponse = 5,
  kWriteRequest = 6,
  kWriteResponse = 7,
  kAccepted = 8,
  kRejected = 9,
  kAcknowledged = 10,
  kWideRendezvous = 0x4000,  // with kWideLengths
  kAddRequest = 0x4001,      // these three with kAtomics
  kSwapRequest = 0x4002,
  kAtomicResponse = 0x4003,
};

// Extensions, as bits of the handshake's trailer.
constexpr std::uint32_t kWideLengths = 1;
constexpr std::uint32_t kAtomics = 2;
constexpr std::uint32_t kKnownFeatures = kWideLengths | kAtomics;

constexpr std::size_t kLongestHead = 48;
constexpr std::size_t kLongestFrame = kMiB;  // except a read response or write request
constexpr std::size_t kLongestMessage = kLongestFrame - 40;
constexpr std::uint64_t kLongestTransfer = 0xffff0000;
constexpr std::uint64_t kLongestNarrowMap = 0xffffffff;

// A frame's head. Its body follows: `payload` bytes, and then `trailer` bytes that LDMS ignores.
struct Frame {
  FrameType type{};
  std::uint16_t status = 0;
  std::uint32_t xid = 0;
  std::uint64_t context = 0;
  std::uint32_t key = 0;
  std::uint32_t access = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;  // of a shared map, or of what a read asks for
  std::uint64_t value = 0;   // an atomic's operand, or in its response the word as it was
  std::uint64_t expected = 0;
  std::uint32_t payload = 0;
  std::uint32_t trailer = 0;

  bool operator==(const Frame&) const = default;
};

// Returns the size of a frame's head, or 0 for a type that does not exist.
std::size_t head_size(FrameType type);

// Writes the frame's head, which takes head_size() bytes, to `out`.
void encode(const Frame& frame, MutableBytes out);

// Decodes the head at the start of `bytes`. Returns nothing if `bytes` ends before the head does,
// and throws Failure if it cannot begin a frame.
std::optional<Frame> decode(Bytes bytes);

// Returns the address field of what may be the head of a read or a write request.
inline std::uint64_t address_in_request(Bytes head) { return load_be<std::uint64_t>(head, 24); }

// Returns a whole frame of the handshake. Unless `features` is 0, a trailer offers them if it fits.
std::vector<unsigned char> encode_greeting(FrameType type, Bytes data, std::uint32_t features);

// Returns the features that a handshake frame's trailer offers, or 0 if the trailer is not
// libzap's.
std::uint32_t decode_features(Bytes trailer);

}  // namespace libzap::stream
