#include "transports/stream/zero_copy_payload.hpp"

namespace libzap::stream {
namespace {

// This is twice what libzap asks for in one request. Only an LDMS peer can ask for more.
constexpr std::size_t kLongestCopyAtUnmap = 16 * kMiB;

}  // namespace

bool ZeroCopyPayload::begin(Bytes bytes, zap_map_t map) {
  rest_ = bytes;
  in_use_ = true;
  if (map != nullptr && !zap_tp_hook(map, this)) {
    return false;
  }
  map_ = map;
  return true;
}

Bytes ZeroCopyPayload::pin() {
  if (map_ != nullptr && !pin_.take(map_)) {
    zap_tp_unhook(std::exchange(map_, nullptr), this);
  }
  if (lost_) {
    throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
  }
  return rest_;
}

void ZeroCopyPayload::end() {
  in_use_ = false;
  unpin();
  if (map_ != nullptr) {
    zap_tp_unhook(std::exchange(map_, nullptr), this);
  }
  copy_.release();
}

void ZeroCopyPayload::copy_before_unmap(zap_hook* hook) noexcept {
  ZeroCopyPayload& payload = *static_cast<ZeroCopyPayload*>(hook);
  if (!payload.in_use_) {
    return;
  }
  const auto copy = [&] {
    const MutableBytes room = payload.copy_.reserve(payload.rest_.size());
    copy_to(room.data(), payload.rest_);
    payload.rest_ = room;
  };
  payload.lost_ = payload.rest_.size() > kLongestCopyAtUnmap ||
                  attempt(copy, [](zap_err_t status, const char*) { return status; }) != ZAP_ERR_OK;
}

}  // namespace libzap::stream
