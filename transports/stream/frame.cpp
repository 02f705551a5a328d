#include "transports/stream/frame.hpp"

#include <algorithm>
#include <array>

#include "support/failure.hpp"

namespace libzap::stream {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using enum FrameType;

constexpr std::size_t kTypeAndLength = 8;
constexpr std::array<unsigned char, 4> kVersion{1, 3, 1, 0};
constexpr std::array<unsigned char, 8> kSignature{'S', 'O', 'C', 'K', 'E', 'T', 0, 0};

constexpr std::array<unsigned char, 8> kTrailerMagic{0x89, 'z', 'a', 'p', 'e', 'x', 't', '\n'};
constexpr uint16_t kTrailerSize = 16;
constexpr uint16_t kTrailerVersion = 1;

void check_version(Bytes head) {
  if (!std::ranges::equal(head.subspan(24, kSignature.size()), kSignature)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer's request lacks zap's signature");
  }
  if (head[20] != kVersion[0] || head[21] != kVersion[1]) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer speaks zap {}.{}, and this side {}.{}", head[20],
                  head[21], kVersion[0], kVersion[1]);
  }
}

// Reads what follows the common header. `body` is the frame's length less its head.
void decode_fields(Bytes head, uint32_t body, Frame& frame) {
  switch (frame.type) {
    case kConnect:
      check_version(head);
      frame.payload = load_be<uint32_t>(head, 32);
      break;
    case kRendezvous:
    case kWideRendezvous:
      frame.key = load<uint32_t>(head, 20);
      frame.access = load_be<uint32_t>(head, 24);
      frame.address = load_be<uint64_t>(head, 28);
      frame.length =
          frame.type == kRendezvous ? load_be<uint32_t>(head, 36) : load_be<uint64_t>(head, 36);
      frame.payload = body;
      break;
    case kReadRequest:
      frame.key = load<uint32_t>(head, 20);
      frame.address = address_in_request(head);
      frame.length = load_be<uint32_t>(head, 32);
      break;
    case kWriteRequest:
      frame.key = load<uint32_t>(head, 20);
      frame.address = address_in_request(head);
      frame.payload = load_be<uint32_t>(head, 32);
      break;
    case kReadResponse:
      frame.status = load_be<uint16_t>(head, 20);
      frame.payload = load_be<uint32_t>(head, 32);
      break;
    case kSwapRequest:
      frame.expected = load_be<uint64_t>(head, 40);
      [[fallthrough]];
    case kAddRequest:
      frame.key = load<uint32_t>(head, 20);
      frame.address = load_be<uint64_t>(head, 24);
      frame.value = load_be<uint64_t>(head, 32);
      break;
    case kAtomicResponse:
      frame.value = load_be<uint64_t>(head, 24);
      [[fallthrough]];
    case kWriteResponse:
      frame.status = load_be<uint16_t>(head, 20);
      break;
    default:
      frame.payload = load_be<uint32_t>(head, 20);
  }
}

uint64_t longest_frame(FrameType type) {
  if (type == kReadResponse || type == kWriteRequest) {
    return head_size(type) + kLongestTransfer;
  }
  return type == kWideRendezvous ? head_size(type) + kLongestMessage : kLongestFrame;
}

}  // namespace

std::size_t head_size(FrameType type) {
  switch (type) {
    case kSend:
    case kWriteResponse:
    case kAccepted:
    case kRejected:
    case kAcknowledged:
      return 24;
    case kConnect:
    case kReadRequest:
    case kReadResponse:
    case kWriteRequest:
      return 36;
    case kAtomicResponse:
      return 32;
    case kRendezvous:
    case kAddRequest:
      return 40;
    case kWideRendezvous:
      return 44;
    case kSwapRequest:
      return kLongestHead;
  }
  return 0;
}

void encode(const Frame& frame, MutableBytes out) {
  store_be(out, 0, static_cast<uint16_t>(frame.type));
  store(out, 2, uint16_t{0});
  store_be(out, 4, static_cast<uint32_t>(head_size(frame.type) + frame.payload + frame.trailer));
  store(out, 8, frame.xid);
  store(out, 12, frame.context);
  switch (frame.type) {
    case kConnect:
      copy_to(&out[20], kVersion);
      copy_to(&out[24], kSignature);
      store_be(out, 32, frame.payload);
      break;
    case kRendezvous:
    case kWideRendezvous:
      store(out, 20, frame.key);
      store_be(out, 24, frame.access);
      store_be(out, 28, frame.address);
      if (frame.type == kRendezvous) {
        store_be(out, 36, static_cast<uint32_t>(frame.length));
      } else {
        store_be(out, 36, frame.length);
      }
      break;
    case kReadRequest:
    case kWriteRequest:
      store(out, 20, frame.key);
      store_be(out, 24, frame.address);
      store_be(out, 32,
               frame.type == kReadRequest ? static_cast<uint32_t>(frame.length) : frame.payload);
      break;
    case kSwapRequest:
      store_be(out, 40, frame.expected);
      [[fallthrough]];
    case kAddRequest:
      store(out, 20, frame.key);
      store_be(out, 24, frame.address);
      store_be(out, 32, frame.value);
      break;
    case kReadResponse:
      store_be(out, 32, frame.payload);
      [[fallthrough]];
    case kAtomicResponse:
      store_be(out, 24, frame.value);
      [[fallthrough]];
    case kWriteResponse:
      store_be(out, 20, frame.status);
      store(out, 22, uint16_t{0});
      break;
    default:
      store_be(out, 20, frame.payload);
  }
}

std::optional<Frame> decode(Bytes bytes) {
  if (bytes.size() < kTypeAndLength) {
    return std::nullopt;
  }
  const auto code = load_be<uint16_t>(bytes, 0);
  const auto length = load_be<uint32_t>(bytes, 4);
  Frame frame{.type = FrameType{code}};
  const std::size_t head = head_size(frame.type);
  if (constexpr uint16_t kTlsHandshake = 0x1603; code == kTlsHandshake) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer speaks TLS, and this side does not");
  }
  if (head == 0) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer does not speak zap: it sent frame type {:#x}", code);
  }
  if (length < head || length > longest_frame(frame.type)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a frame of type {} with a length of {}", code,
                  length);
  }
  if (bytes.size() < head) {
    return std::nullopt;
  }
  const auto body = static_cast<uint32_t>(length - head);
  frame.xid = load<uint32_t>(bytes, 8);
  frame.context = load<uint64_t>(bytes, 12);
  decode_fields(bytes, body, frame);
  if (frame.payload > body) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a frame too short for its {} bytes of data",
                  frame.payload);
  }
  if (frame.type == kReadRequest && frame.length > kLongestTransfer) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer asked for {} bytes, which no frame can hold",
                  frame.length);
  }
  frame.trailer = body - frame.payload;
  return frame;
}

std::vector<unsigned char> encode_greeting(FrameType type, Bytes data, uint32_t features) {
  const std::size_t plain = head_size(type) + data.size();
  const bool offers = features != 0 && plain + kTrailerSize <= kLongestFrame;
  const Frame frame{.type = type,
                    .xid = 1,
                    .payload = static_cast<uint32_t>(data.size()),
                    .trailer = offers ? kTrailerSize : 0U};
  std::vector<unsigned char> bytes(plain + frame.trailer);
  encode(frame, bytes);
  copy_to(bytes.data() + head_size(type), data);
  if (offers) {
    copy_to(&bytes[plain], kTrailerMagic);
    store_be(bytes, plain + 8, kTrailerSize);
    store_be(bytes, plain + 10, kTrailerVersion);
    store_be(bytes, plain + 12, features);
  }
  return bytes;
}

uint32_t decode_features(Bytes trailer) {
  if (trailer.size() < kTrailerSize ||
      !std::ranges::equal(trailer.first(kTrailerMagic.size()), kTrailerMagic)) {
    return 0;
  }
  const auto size = load_be<uint16_t>(trailer, 8);
  const bool whole = size >= kTrailerSize && size <= trailer.size();
  return whole && load_be<uint16_t>(trailer, 10) != 0 ? load_be<uint32_t>(trailer, 12) : 0;
}

}  // namespace libzap::stream
