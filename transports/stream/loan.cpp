#include "transports/stream/loan.hpp"

namespace libzap::stream {
namespace {

// Twice what our own requests ask for at once. Only an LDMS peer can ask for more.
constexpr std::size_t kLongestRescue = 16 * kMiB;

}  // namespace

bool Loan::begin(Bytes bytes, zap_map_t map) {
  rest_ = bytes;
  wanted_ = true;
  if (map != nullptr && !zap_tp_hook(map, this)) {
    return false;
  }
  map_ = map;
  return true;
}

Bytes Loan::pin() {
  if (map_ != nullptr && !pin_.take(map_)) {
    zap_tp_unhook(std::exchange(map_, nullptr), this);
  }
  if (lost_) {
    throw Failure(ZAP_ERR_MAPPING, "a map was unmapped in the middle of a large transfer");
  }
  return rest_;
}

void Loan::end() {
  wanted_ = false;
  unpin();
  if (map_ != nullptr) {
    zap_tp_unhook(std::exchange(map_, nullptr), this);
  }
  rescued_.release();
}

void Loan::rescue(zap_hook* hook) noexcept {
  Loan& loan = *static_cast<Loan*>(hook);
  if (!loan.wanted_) {
    return;
  }
  const auto copy = [&] {
    const MutableBytes room = loan.rescued_.reserve(loan.rest_.size());
    copy_to(room.data(), loan.rest_);
    loan.rest_ = room;
  };
  loan.lost_ = loan.rest_.size() > kLongestRescue ||
               attempt(copy, [](zap_err_t status, const char*) { return status; }) != ZAP_ERR_OK;
}

}  // namespace libzap::stream
