// Properties of the wire formats, over seeded random input.
#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "libzap/rpc/wire.hpp"
#include "protocol/protocol.hpp"
#include "support/failure.hpp"
#include "test/harness/memory.hpp"
#include "transports/rdma/wire.hpp"
#include "transports/shm/rings.hpp"
#include "transports/stream/frame.hpp"

namespace libzap::test {
namespace {

using Octets = std::vector<unsigned char>;

template <typename T>
T any() {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<T>());
}

stream::Frame any_frame() {
  using enum stream::FrameType;
  stream::Frame frame{
      .type = *rc::gen::element(kConnect, kSend, kRendezvous, kReadRequest, kReadResponse,
                                kWriteRequest, kWriteResponse, kAccepted, kRejected, kAcknowledged,
                                kWideRendezvous, kAddRequest, kSwapRequest, kAtomicResponse),
      .xid = any<std::uint32_t>(),
      .context = any<std::uint64_t>()};
  const bool share = frame.type == kRendezvous || frame.type == kWideRendezvous;
  const bool atomic = frame.type >= kAddRequest;
  frame.value = atomic ? any<std::uint64_t>() : 0;
  frame.expected = frame.type == kSwapRequest ? any<std::uint64_t>() : 0;
  if (share || frame.type == kReadRequest || frame.type == kWriteRequest ||
      (atomic && frame.type != kAtomicResponse)) {
    frame.key = any<std::uint32_t>();
    frame.address = any<std::uint64_t>();
  }
  if (share || frame.type == kReadRequest) {
    frame.length = frame.type == kWideRendezvous ? any<std::uint64_t>() : any<std::uint32_t>();
    frame.length = share ? frame.length : std::min(frame.length, stream::kLongestTransfer);
  }
  if (frame.type == kReadResponse || frame.type == kWriteResponse ||
      frame.type == kAtomicResponse) {
    frame.status = any<std::uint16_t>();
  }
  if (frame.type != kReadRequest && frame.type != kWriteResponse && !atomic) {
    frame.payload = any<std::uint16_t>();
  }
  (share ? frame.access : frame.trailer) = any<std::uint8_t>();
  return frame;
}

RC_GTEST_PROP(StreamCodec, AFrameDecodesToItselfAndNoPartOfItDecodes, ()) {
  const stream::Frame frame = any_frame();
  Octets bytes(stream::head_size(frame.type));
  encode(frame, bytes);
  RC_ASSERT(stream::decode(bytes).value_or(stream::Frame{}) == frame);
  const Octets part(bytes.begin(), bytes.begin() + *rc::gen::inRange<long>(0, std::ssize(bytes)));
  RC_ASSERT(!stream::decode(part).has_value());
}

RC_GTEST_PROP(StreamCodec, ADamagedFrameIsRefusedOrAddsUpToItsLength, ()) {
  const stream::Frame frame = any_frame();
  Octets bytes(stream::kLongestHead);
  encode(frame, bytes);
  bytes[any<std::uint8_t>() % bytes.size()] = any<unsigned char>();
  std::optional<stream::Frame> decoded;
  try {
    decoded = stream::decode(bytes);
  } catch (const Failure&) {
    RC_SUCCEED("refused");
  }
  const stream::Frame seen = decoded.value_or(stream::Frame{});
  RC_ASSERT(stream::head_size(seen.type) + seen.payload + seen.trailer ==
            load_be<std::uint32_t>(bytes, 4));
}

TEST(StreamCodec, AnOfferIsLeftOutOfAFrameThatItWouldMakeTooLong) {
  const Octets data(stream::kLongestMessage);
  EXPECT_EQ(encode_greeting(stream::FrameType::kConnect, data, 1).size(), 36 + data.size());
  EXPECT_EQ(encode_greeting(stream::FrameType::kAccepted, data, 1).size(), stream::kLongestFrame);
}

RC_GTEST_PROP(VerbsCodec, AShareDecodesToItself, (const Octets& payload, bool wide)) {
  const rdma::Message message{
      wide ? rdma::MessageType::kWideRendezvous : rdma::MessageType::kRendezvous,
      any<std::uint16_t>(),
      any<std::uint8_t>(),
      any<std::uint32_t>(),
      any<std::uint64_t>(),
      any<std::uint64_t>() >> (wide ? 8 : 32),
      payload};
  Octets room(rdma::kMessageSize);
  const rdma::Message seen = rdma::decode_message(encode(message, room));
  RC_ASSERT(seen.type == message.type && seen.credits == message.credits &&
            seen.access == message.access && seen.key == message.key &&
            seen.address == message.address && seen.length == message.length);
  RC_ASSERT(Octets(seen.payload.begin(), seen.payload.end()) == payload);
}

RC_GTEST_PROP(VerbsCodec, AHandshakeSurvivesPaddingButNotTruncation, (const Octets& data)) {
  using enum rdma::Greeting;
  const rdma::Handshake sent{*rc::gen::element(kConnect, kAccept, kReject),
                             static_cast<std::uint8_t>(any<std::uint8_t>() & rdma::kKnownFeatures),
                             data, any<std::uint8_t>()};
  const auto decode = sent.kind == kConnect ? rdma::decode_request : rdma::decode_answer;
  Octets bytes = encode(sent);
  RC_ASSERT(!decode(Octets(bytes.begin(), bytes.end() - 1)).has_value());
  bytes.resize(bytes.size() + any<std::uint8_t>());
  const rdma::Handshake seen = decode(bytes).value_or(rdma::Handshake{.features = 0xff});
  RC_ASSERT(seen.kind == sent.kind && seen.features == sent.features);
  RC_ASSERT(sent.kind == kConnect || (sent.features & rdma::kTrafficClass) == 0 ||
            seen.tos == sent.tos);
  RC_ASSERT(Octets(seen.data.begin(), seen.data.end()) == data);
}

RC_GTEST_PROP(RpcCodec, AHeadDecodesToItselfAndNoPartOfItDecodes, ()) {
  const rpc::Header header{static_cast<rpc::Kind>(*rc::gen::inRange(1, 7)), any<std::uint16_t>(),
                           any<std::uint32_t>(), any<std::uint32_t>()};
  const auto bytes = encode(header);
  RC_ASSERT(rpc::decode(bytes) == header);
  RC_ASSERT_THROWS_AS(rpc::decode(Bytes(bytes).first(any<std::uint8_t>() % bytes.size())), Failure);
}

RC_GTEST_PROP(VerbsCodec, AnAtomicDecodesToItselfAndNoPartOfItDecodes, ()) {
  using enum rdma::MessageType;
  rdma::Message message{.type = *rc::gen::element(kAddRequest, kSwapRequest, kAtomicResponse),
                        .value = any<std::uint64_t>()};
  (message.type == kAtomicResponse ? message.status : message.key) = any<std::uint32_t>();
  message.address = message.type == kAtomicResponse ? 0 : any<std::uint64_t>();
  message.expected = message.type == kSwapRequest ? any<std::uint64_t>() : 0;
  Octets room(rdma::kMessageSize);
  const Bytes bytes = encode(message, room);
  const rdma::Message seen = rdma::decode_message(bytes);
  RC_ASSERT(seen.type == message.type && seen.value == message.value && seen.key == message.key &&
            seen.status == message.status && seen.address == message.address &&
            seen.expected == message.expected);
  RC_ASSERT_THROWS_AS(rdma::decode_message(bytes.first(any<std::uint8_t>() % bytes.size())),
                      Failure);
}

RC_GTEST_PROP(RingCodec, BytesComeOutAsTheyWentInWhateverThePieces, ()) {
  static const auto halves = std::make_unique<std::array<shm::Half, 2>>();
  static const std::string endless = noise(16 * shm::kRingSize);
  auto& [first, second] = *halves;
  first.written = second.taken = 0;
  shm::Rings writer(first, second);
  shm::Rings reader(second, first);
  std::size_t written = 0;
  std::size_t taken = 0;
  static std::string piece(shm::kRingSize, 0);
  for (int turn = 0; turn < 6; ++turn) {
    const iovec out{const_cast<char*>(&endless[written]),
                    any<std::uint32_t>() % (2 * shm::kRingSize)};
    const iovec in{piece.data(), any<std::uint32_t>() % piece.size()};
    const std::size_t room = shm::kRingSize - (written - taken);
    RC_ASSERT(writer.write({&out, 1}) == std::min(out.iov_len, room));
    written += std::min(out.iov_len, room);
    reader.poll_input();
    const std::size_t count = reader.read({&in, 1});
    RC_ASSERT(count == std::min(in.iov_len, written - taken));
    RC_ASSERT(endless.compare(taken, count, piece, 0, count) == 0);
    taken += count;
  }
}

RC_GTEST_PROP(RegionCodec, AMessageDecodesToItselfAndNoPartOfItDecodes,
              (const std::string& name, const std::vector<std::string>& readers)) {
  const region::Spec order{name, any<std::uint64_t>(), any<std::uint64_t>(), {readers, {name}}};
  const std::string bytes = encode(order);
  const auto seen = region::decode<region::Spec>(bytes);
  RC_ASSERT(seen.name == name && seen.size == order.size && seen.flags == order.flags &&
            seen.rights.readers == readers && seen.rights.writers == order.rights.writers);
  RC_ASSERT_THROWS_AS(
      region::decode<region::Spec>(bytes.substr(0, any<std::uint16_t>() % bytes.size())), Failure);
}

// Proof is a string alone, and Target is a string and then more.
RC_GTEST_PROP(RegionCodec, MembersThatOnlyOneSideKnowsAreSkippedOrLeftAlone,
              (const std::string& name)) {
  const std::vector<region::Target> newer{{name, any<std::uint64_t>()}, {"next"}};
  const auto older = region::decode<std::vector<region::Proof>>(encode(newer));
  RC_ASSERT(older.size() == 2U && older[0].code == name && older[1].code == "next");
  const auto again = region::decode<std::vector<region::Target>>(encode(older));
  RC_ASSERT(again[0].name == name && again[0].id == 0U);
}

RC_GTEST_PROP(RegionCodec, AVersionsHeadUnpacksUnlessABitHasChanged, ()) {
  const region::Version version{any<std::uint64_t>(), any<std::uint64_t>(), any<std::uint64_t>()};
  Octets bytes(region::Version::kPackedSize);
  version.pack(bytes.data());
  const auto seen = region::Version::unpack(bytes.data()).value_or(region::Version{.slot = 1});
  RC_ASSERT(region::Version::fields(seen) == region::Version::fields(version));
  bytes[any<std::uint8_t>() % bytes.size()] ^= 1 << any<std::uint8_t>() % 8;
  RC_ASSERT(!region::Version::unpack(bytes.data()).has_value());
}

RC_GTEST_PROP(RegionCodec, ASetOfBlocksFitsARequestAndHasAtLeastWhatWasAdded, ()) {
  const std::uint64_t length =
      1 + any<std::uint64_t>() % (std::uint64_t{1} << any<std::uint8_t>() % 46);
  const std::uint64_t offset = any<std::uint64_t>() % length;
  auto set = region::BlockSet::fitting_a_request(length);
  RC_ASSERT(set.end_within(length) == 0U);
  set.add_bytes(offset, 1);
  RC_ASSERT(set.contains(offset / region::kBlockSize));
  RC_ASSERT(!set.contains(offset / region::kBlockSize + (std::uint64_t{1} << set.shift)));
  RC_ASSERT(set.end_within(length) > offset && set.end_within(length) <= length);
  RC_ASSERT(set.end_within(length) - offset <= region::kBlockSize << set.shift);
  RC_ASSERT(encode(set).size() < region::kLongestRequest - kKiB);
}

RC_GTEST_PROP(Ranges, ContainmentAgreesWithArithmeticThatCannotOverflow, ()) {
  const auto edgy = [] { return any<std::uint8_t>() % 8 - (any<bool>() ? 0 : std::uint64_t{8}); };
  const std::uint64_t address = edgy();
  const std::uint64_t length = edgy();
  const std::uint64_t base = edgy();
  const std::uint64_t size = edgy();
  RC_ASSERT(range_within(address, length, base, size) ==
            (address >= base && __uint128_t{address} + length <= __uint128_t{base} + size));
}

}  // namespace
}  // namespace libzap::test
