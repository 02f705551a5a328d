#include "tools/bench/workload.hpp"

#include <zap/rpc.h>

#include <algorithm>

#include "support/failure.hpp"
#include "support/units.hpp"

namespace libzap::bench {
namespace {

constexpr std::array<unsigned char, 7> kMagic{'z', 'b', 'e', 'n', 'c', 'h', 2};
constexpr std::size_t kTokenOffset = 24;
constexpr std::size_t kEncodedSize = kTokenOffset + sizeof(AccessToken::bytes);

}  // namespace

void Workload::check() const {
  if (op > Op::kRpc || size == 0 || window == 0 || window > kMaxWindow ||
      size > kMaxBytes / window) {
    throw Failure(ZAP_ERR_PARAMETER, "--size times --window must be from 1 byte to {}",
                  format_size(kMaxBytes));
  }
  if (op == Op::kRpc && (window > kMaxRpcWindow || size > ZAP_RPC_MAX_PAYLOAD ||
                         size * window > 4 * ZAP_RPC_MAX_PAYLOAD)) {
    throw Failure(
        ZAP_ERR_PARAMETER, "for rpc, --window is at most {}, --size {}, and the two together {}",
        kMaxRpcWindow, format_size(ZAP_RPC_MAX_PAYLOAD), format_size(4 * ZAP_RPC_MAX_PAYLOAD));
  }
}

std::vector<unsigned char> Workload::encode() const {
  std::vector<unsigned char> bytes(kEncodedSize);
  copy_to(bytes.data(), kMagic);
  bytes[7] = static_cast<unsigned char>(op);
  store_be(bytes, 8, size);
  store_be(bytes, 16, window);
  copy_to(&bytes[kTokenOffset], token.bytes);
  return bytes;
}

Workload Workload::decode(Bytes bytes) {
  if (bytes.size() != kEncodedSize || !std::ranges::equal(bytes.first(kMagic.size()), kMagic)) {
    throw Failure(
        ZAP_ERR_CONNECT,
        "this is zapctl bench --listen, which serves only zapctl bench of its own release");
  }
  Workload workload{Op{bytes[7]}, load_be<std::uint64_t>(bytes, 8),
                    load_be<std::uint64_t>(bytes, 16)};
  copy_to(workload.token.bytes.data(), bytes.subspan(kTokenOffset));
  workload.check();
  return workload;
}

void fill_with_pattern(MutableBytes bytes) {
  constexpr std::uint32_t kGoldenRatio = 0x9e3779b9;
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    const std::uint32_t hash = static_cast<std::uint32_t>(index) * kGoldenRatio;
    bytes[index] = static_cast<unsigned char>(hash >> 24);
  }
}

}  // namespace libzap::bench
