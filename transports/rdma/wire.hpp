// The handshake and the messages of the rdma protocol, as bytes. docs/wire.md has the layouts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "support/bytes.hpp"

namespace libzap::rdma {

// Extensions, as bits of the handshake.
constexpr std::uint8_t kWideLengths = 1;
constexpr std::uint8_t kEmptyMessages = 2;
constexpr std::uint8_t kTrafficClass = 4;  // in an acceptance: it names one, for both directions
constexpr std::uint8_t kAtomics = 8;
constexpr std::uint8_t kKeyLists = 16;
constexpr std::uint8_t kProbeWords = 32;
constexpr std::uint8_t kFences = 64;  // offered only on a device whose writes outlive their sender
constexpr std::uint8_t kUsualFeatures =
    kWideLengths | kEmptyMessages | kTrafficClass | kAtomics | kKeyLists | kProbeWords;
constexpr std::uint8_t kKnownFeatures = kUsualFeatures | kFences;

// An mlx5 memory window covers at most 2 GiB. No query reports that limit, so it is applied to
// every device. With kKeyLists, a longer map has a key for each aligned block of this size that it
// touches.
constexpr std::uint64_t kLongestWindow = std::uint64_t{1} << 31;

// With kAtomics: a bit of a share's access, and how many requests a side may have unanswered.
constexpr std::uint32_t kAdapterAtomics = 4;
constexpr std::size_t kMostOpenAtomics = 64;

constexpr std::size_t kMessageSize = 2048;
constexpr std::size_t kLongestPayload = kMessageSize - 24;
constexpr std::uint64_t kLongestNarrowMap = 0xffffffff;
constexpr unsigned kImpliedCredits = 4;

enum class Greeting : std::uint8_t { kConnect = 0, kAccept = 4, kReject = 5 };

// The connection manager's private data. `features` is 0 from and for an LDMS peer.
struct Handshake {
  Greeting kind{};
  std::uint8_t features = 0;
  Bytes data{};
  std::uint8_t tos = 0;
};

// Returns how much of the application's data a connection manager carries.
std::size_t longest_data(Greeting kind, bool iwarp);

std::vector<unsigned char> encode(const Handshake& handshake);

// These decode a request and an answer. Each returns nothing if the bytes are malformed, or of a
// version that libzap does not speak.
std::optional<Handshake> decode_request(Bytes bytes);
std::optional<Handshake> decode_answer(Bytes bytes);

// Explains why decode_request() returned nothing.
std::string fault_in_request(Bytes bytes);

enum class MessageType : std::uint16_t {
  kNone = 0,
  kCreditUpdate = 1,
  kSend = 2,
  kRendezvous = 3,
  kSendMapped = 6,
  kWideRendezvous = 0x4000,  // with kWideLengths
  kAddRequest = 0x4001,      // these three with kAtomics
  kSwapRequest = 0x4002,
  kAtomicResponse = 0x4003,
  kMoreKeys = 0x4004,   // with kKeyLists
  kProbeWord = 0x4005,  // with kProbeWords
};

struct Message {
  MessageType type{};
  std::uint16_t credits = 0;
  std::uint32_t access = 0;
  std::uint32_t key = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  Bytes payload{};
  std::uint32_t status = 0;
  std::uint64_t value = 0;  // an atomic's operand, or in its response the word as it was
  std::uint64_t expected = 0;
};

// Encodes `message` into `out`, and returns the part that it has filled.
MutableBytes encode(const Message& message, MutableBytes out);

// Decodes a message. Throws Failure if `bytes` is malformed.
Message decode_message(Bytes bytes);

}  // namespace libzap::rdma
