// What the rdma, shm and fabric transports read of a peer, besides the stream.
#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <memory>

#include "test/fuzz/targets.hpp"
#include "transports/fabric/window.hpp"
#include "transports/rdma/wire.hpp"
#include "transports/shm/rings.hpp"
#include "transports/shm/views.hpp"

namespace libzap::fuzz {

void rdma_private_data(Input& input) {
  const Octets bytes = input.ConsumeBytes<unsigned char>(UINT8_MAX);
  promise(!rdma::fault_in_request(bytes).empty(), "a refusal has a cause");
  for (const auto decode : {rdma::decode_request, rdma::decode_answer}) {
    if (const auto first = decode(bytes)) {
      const Octets again = encode(*first);
      const auto second = decode(again);
      promise(second && second->kind == first->kind && second->features == first->features &&
                  second->tos == first->tos && std::ranges::equal(second->data, first->data),
              "a handshake encodes to one that means the same");
    }
  }
}

void rdma_messages(Input& input) {
  const Octets bytes = input.ConsumeBytes<unsigned char>(rdma::kMessageSize);
  Octets room(bytes.size());
  promise(std::ranges::equal(encode(rdma::decode_message(bytes), room), bytes),
          "a message encodes to the bytes that it came from");
}

// The peer sets its indices to anything. This side then stays inside the rings, or gives up.
void rings(Input& input) {
  static const auto ours = std::make_unique<shm::Half>();
  static const auto theirs = std::make_unique<shm::Half>();
  static Octets buffer(2 * shm::kRingSize);
  ours->written = ours->taken = theirs->written = theirs->taken = 0;
  shm::Rings rings(*ours, *theirs);
  const auto length = [&] { return input.ConsumeIntegralInRange<std::size_t>(0, shm::kRingSize); };
  const auto shift = [&] {
    return input.ConsumeBool() ? length() : small_or_any<std::uint64_t>(input);
  };
  while (input.remaining_bytes() > 0) {
    const std::array parts{iovec{buffer.data(), length()},
                           iovec{&buffer[shm::kRingSize], length()}};
    const std::uint64_t taken = ours->taken;
    const std::uint64_t written = ours->written;
    if (input.ConsumeBool()) {
      const std::uint64_t claimed = theirs->written += shift();
      rings.poll_input();
      const std::size_t count = rings.read(parts);
      promise(count <= shm::kRingSize && count <= claimed - taken && ours->taken == taken + count,
              "it reads only what was written");
    } else {
      theirs->taken += shift();
      const std::size_t count = rings.has_room() ? rings.write(parts) : 0;
      promise(count <= shm::kRingSize && ours->written == written + count,
              "it writes at most a ring");
    }
  }
}

// Packets with any fields, and with memory of any size or none. Only real pages may be reached.
void shm_offers(Input& input) {
  static const shm::Segment segment(create_sealed_memory("rings", shm::Segment::kSize), true);
  static const std::array<Fd, 4> memories{create_sealed_memory("small", 1),
                                          create_sealed_memory("large", 8 * kKiB),
                                          Fd(memfd_create("unsealed", 0)), Fd()};
  std::array<int, 2> ends{};
  promise(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()) == 0,
          "it has sockets");
  const shm::Channel theirs{Fd(ends[0])};
  shm::Channel ours{Fd(ends[1])};
  shm::Views views(nullptr, segment);
  const auto number = [&] {
    return input.ConsumeBool() ? input.ConsumeIntegral<std::uint16_t>()
                               : small_or_any<std::uint64_t>(input);
  };
  while (input.remaining_bytes() > 0) {
    const auto small = [&] { return small_or_any<std::uint32_t>(input); };
    const shm::Packet sent{
        shm::Packet::Kind::kOffer, small(), small(), small(), number(), number()};
    const Fd& memory = memories[small() % memories.size()];
    if (small() == 11) {
      send(ends[0], &sent, small() % sizeof sent, 0);
    }
    promise(theirs.send(sent, memory) == 0, "a packet goes");
    const auto arrival = ours.receive();
    if (!arrival) {
      return;
    }
    segment.theirs().offered[sent.slot % shm::kOfferSlots] =
        input.ConsumeBool() ? sent.key : small();
    views.watch_owner(memories[small() % memories.size()]);
    views.add(arrival->packet, arrival->memory);

    zap_op op{};
    op.kind = input.PickValueInArray({ZAP_OP_READ, ZAP_OP_WRITE});
    op.remote_key = std::uint64_t{sent.slot + 1} << 32 | sent.key;
    op.remote_address = sent.address + number();
    op.length = number();
    if (views.reaches(op)) {
      const std::uint64_t offset = op.remote_address - sent.address;
      const auto size = static_cast<std::uint64_t>(lseek(memory.get(), 0, SEEK_END));
      promise(offset <= size && op.length <= size - offset, "it reaches only memory that exists");
      promise(op.kind == ZAP_OP_READ || (sent.access & ZAP_ACCESS_WRITE) != 0,
              "it keeps to its rights");
    }
  }
}

// Whatever the peer sends, neither side has more messages under way than there are buffers for.
void fabric_messages(Input& input) {
  using fabric::CreditWindow;
  using fabric::MessageType;
  CreditWindow window;
  std::size_t unread = 0;
  std::size_t unreturned = 0;  // of the peer's credits
  std::ptrdiff_t in_flight = 0;
  while (input.remaining_bytes() > 0) {
    const Octets message = input.ConsumeBytes<unsigned char>(input.ConsumeIntegralInRange(0U, 6U));
    const std::size_t data = window.on_arrival(message) == MessageType::kData ? 1 : 0;
    unread += data;
    unreturned += data;
    in_flight -= message[1];
    promise(unreturned <= CreditWindow::kSize && in_flight >= 0, "the peer keeps to its window");
    for (; unread > 0 && input.ConsumeBool(); --unread) {
      window.on_read();
    }
    while (input.ConsumeBool()) {
      const MessageType type = window.may_send_data() ? MessageType::kData : MessageType::kCredits;
      unreturned -= window.head_for(type)[1];
      window.on_sent(type);
      in_flight += type == MessageType::kData ? 1 : 0;
      promise(unreturned == unread && in_flight <= std::ptrdiff_t{CreditWindow::kSize},
              "it keeps to the peer's");
    }
  }
}

}  // namespace libzap::fuzz
