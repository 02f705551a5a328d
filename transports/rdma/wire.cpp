#include "transports/rdma/wire.hpp"

#include "support/failure.hpp"

namespace libzap::rdma {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using enum MessageType;

constexpr unsigned char kMajor = 1;
constexpr unsigned char kMinor = 3;
constexpr unsigned char kPatch = 1;
constexpr unsigned char kMarker = 0xe5;  // in a byte that LDMS ignores: the next one has features

constexpr std::size_t kRequestHead = 5;
constexpr std::size_t kAnswerHead = 8;
constexpr std::size_t kMessageHead = 4;
constexpr std::size_t kRendezvousHead = 24;
constexpr std::size_t kAtomicRequestSize = 32;
constexpr std::size_t kAtomicResponseSize = 16;
constexpr std::size_t kProbeWordSize = 16;
constexpr unsigned kWideLengthBits = 56;

// Returns the size of a message's head, or 0 for a type that does not exist.
std::size_t head_size(MessageType type) {
  switch (type) {
    case kCreditUpdate:
    case kSend:
    case kSendMapped:
    case kMoreKeys:
      return kMessageHead;
    case kRendezvous:
    case kWideRendezvous:
      return kRendezvousHead;
    case kAddRequest:
    case kSwapRequest:
      return kAtomicRequestSize;
    case kAtomicResponse:
      return kAtomicResponseSize;
    case kProbeWord:
      return kProbeWordSize;
    case kNone:
      break;
  }
  return 0;
}

}  // namespace

std::size_t longest_data(Greeting kind, bool iwarp) {
  switch (kind) {
    case Greeting::kConnect:
      return iwarp ? 191 : 51;
    case Greeting::kAccept:
      return 188;
    default:
      return iwarp ? 188 : 140;
  }
}

std::vector<unsigned char> encode(const Handshake& handshake) {
  const bool extended = handshake.features != 0;
  std::vector<unsigned char> bytes;
  if (handshake.kind == Greeting::kConnect) {
    bytes = {kMajor, kMinor, extended ? kMarker : kPatch, handshake.features,
             static_cast<unsigned char>(handshake.data.size())};
  } else {
    bytes.resize(kAnswerHead);
    bytes[0] = extended ? kMarker : 0;
    bytes[1] = handshake.features;
    store_be(bytes, 2, static_cast<uint16_t>(handshake.kind));
    if ((handshake.features & kTrafficClass) != 0) {
      bytes[4] = static_cast<unsigned char>(handshake.data.size());
      bytes[5] = handshake.tos;
    } else {
      store(bytes, 4, static_cast<uint32_t>(handshake.data.size()));
    }
  }
  bytes.insert(bytes.end(), handshake.data.begin(), handshake.data.end());
  return bytes;
}

std::optional<Handshake> decode_request(Bytes bytes) {
  if (bytes.size() < kRequestHead || bytes[0] != kMajor || bytes[1] != kMinor ||
      bytes[4] > bytes.size() - kRequestHead) {
    return std::nullopt;
  }
  return Handshake{Greeting::kConnect, bytes[2] == kMarker ? bytes[3] : std::uint8_t{0},
                   bytes.subspan(kRequestHead, bytes[4])};
}

std::string fault_in_request(Bytes bytes) {
  if (bytes.size() >= kRequestHead && (bytes[0] != kMajor || bytes[1] != kMinor)) {
    return fmt::format("the peer speaks zap {}.{}, and this side {}.{}", bytes[0], bytes[1], kMajor,
                       kMinor);
  }
  return "the peer's request is cut short";
}

std::optional<Handshake> decode_answer(Bytes bytes) {
  if (bytes.size() < kAnswerHead) {
    return std::nullopt;
  }
  const auto kind = load_be<uint16_t>(bytes, 2);
  const bool agreed = bytes[0] == kMarker && (bytes[1] & ~kKnownFeatures) == 0;
  const std::uint8_t features = agreed ? bytes[1] : 0;
  const bool has_tos = (features & kTrafficClass) != 0;
  const uint32_t length = has_tos ? bytes[4] : load<uint32_t>(bytes, 4);
  if ((kind != static_cast<uint16_t>(Greeting::kAccept) &&
       kind != static_cast<uint16_t>(Greeting::kReject)) ||
      length > bytes.size() - kAnswerHead) {
    return std::nullopt;
  }
  return Handshake{static_cast<Greeting>(kind), features, bytes.subspan(kAnswerHead, length),
                   has_tos ? bytes[5] : std::uint8_t{0}};
}

MutableBytes encode(const Message& message, MutableBytes out) {
  const std::size_t head = head_size(message.type);
  store_be(out, 0, message.credits);
  store_be(out, 2, static_cast<uint16_t>(message.type));
  if (head == kRendezvousHead) {
    const unsigned length_bits = message.type == kWideRendezvous ? kWideLengthBits : 32;
    store_be(out, 4, uint64_t{message.access} << length_bits | message.length);
    store(out, 12, message.key);
    store(out, 16, message.address);
  } else if (head == kAtomicRequestSize) {
    store_be(out, 4, message.key);
    store_be(out, 8, message.address);
    store_be(out, 16, message.value);
    store_be(out, 24, message.expected);
  } else if (message.type == kProbeWord) {
    store_be(out, 4, message.key);
    store_be(out, 8, message.address);
  } else if (head == kAtomicResponseSize) {
    store_be(out, 4, message.status);
    store_be(out, 8, message.value);
  }
  copy_to(out.data() + head, message.payload);
  return out.first(head + message.payload.size());
}

Message decode_message(Bytes bytes) {
  const uint16_t code = bytes.size() < kMessageHead ? 0 : load_be<uint16_t>(bytes, 2);
  Message message{.type = MessageType{code}};
  const std::size_t head = head_size(message.type);
  if (head == 0 || bytes.size() < head || (message.type == kCreditUpdate && bytes.size() > head)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a malformed message: type {}, {} bytes", code,
                  bytes.size());
  }
  message.credits = load_be<uint16_t>(bytes, 0);
  if (head == kRendezvousHead) {
    const unsigned length_bits = message.type == kWideRendezvous ? kWideLengthBits : 32;
    const auto access_and_length = load_be<uint64_t>(bytes, 4);
    message.access = static_cast<uint32_t>(access_and_length >> length_bits);
    message.length = access_and_length & ((uint64_t{1} << length_bits) - 1);
    message.key = load<uint32_t>(bytes, 12);
    message.address = load<uint64_t>(bytes, 16);
  } else if (head == kAtomicRequestSize) {
    message.key = load_be<uint32_t>(bytes, 4);
    message.address = load_be<uint64_t>(bytes, 8);
    message.value = load_be<uint64_t>(bytes, 16);
    message.expected = load_be<uint64_t>(bytes, 24);
  } else if (message.type == kProbeWord) {
    message.key = load_be<uint32_t>(bytes, 4);
    message.address = load_be<uint64_t>(bytes, 8);
  } else if (head == kAtomicResponseSize) {
    message.status = load_be<uint32_t>(bytes, 4);
    message.value = load_be<uint64_t>(bytes, 8);
  }
  message.payload = bytes.subspan(head);
  return message;
}

}  // namespace libzap::rdma
