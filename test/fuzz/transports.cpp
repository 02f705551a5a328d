// What the rdma and shm transports read of a peer, besides the stream.
#include <algorithm>
#include <memory>

#include "test/fuzz/targets.hpp"
#include "transports/rdma/wire.hpp"
#include "transports/shm/rings.hpp"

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
      rings.look();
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

}  // namespace libzap::fuzz
