#include "transports/shm/view.hpp"

#include <sys/mman.h>

namespace libzap::shm {
namespace {

// These limit what all peers together can make this process map, to well short of the kernel's
// usual limits.
constexpr std::uint64_t kMostViews = 16384;
constexpr std::uint64_t kMostBytesViewed = std::uint64_t{16} << 40;
std::atomic<std::uint64_t> views_now;
std::atomic<std::uint64_t> bytes_viewed;

}  // namespace

View::View(const Packet& offer, const Fd& memory, const Segment& segment, const PeerLiveness& owner)
    : zap_view{nullptr,
               (offer.access & ZAP_ACCESS_WRITE) != 0,
               begin_copy,
               end_copy,
               [](zap_view* view, std::uint64_t offset, std::uint64_t length) {
                 static_cast<View*>(view)->populate_pages(offset, length);
               },
               take_private_mapping},
      offer_(offer),
      ours_(segment.ours()),
      theirs_(segment.theirs()),
      owner_(owner) {
  if (views_now >= kMostViews || offer.length > kMostBytesViewed ||
      bytes_viewed + offer.length > kMostBytesViewed) {
    throw Failure(ZAP_ERR_RESOURCE, "this process has mapped too much of its peers' memory");
  }
  mapping_ = Mapping(memory, offer.length, writable);
  if (!writable) {
    private_ = mapping_.private_twin(memory);
  }
  populated_ = std::vector<std::atomic<bool>>(offer.length / kHugePageSize + 1);
  start = mapping_.data();
  ++views_now;
  bytes_viewed += offer.length;
}

View::~View() {
  zap_tp_withdraw_view(this);
  --views_now;
  bytes_viewed -= offer_.length;
}

bool View::fits(const zap_op& op) const {
  return range_within(op.remote_address, op.length, offer_.address, offer_.length) &&
         (op.kind == ZAP_OP_READ || writable) &&
         (op.kind != ZAP_OP_ATOMIC || offer_.address % sizeof(std::uint64_t) == 0);
}

// A reader need not be waited for. It only checks afterwards that the memory was still offered.
bool View::begin_copy(zap_view* view, unsigned lane, bool changes) {
  const View& self = *static_cast<View*>(view);
  std::atomic<std::uint32_t>& copying = self.ours_.lanes[lane].copying;
  if (changes) {
    copying = self.offer_.key;
  }
  const bool stands = self.is_offered() && self.owner_waits();
  if (changes && !stands) {
    copying = 0;
  }
  return stands;
}

// This process may have been suspended in the middle. Either the owner sees all of a write before
// it moves or saves the memory, or this side sees that it has not waited for it.
bool View::end_copy(zap_view* view, unsigned lane, bool changes) {
  const View& self = *static_cast<View*>(view);
  if (changes) {
    self.ours_.lanes[lane].copying.exchange(0);
    return self.owner_waits();
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return self.is_offered() && self.owner_waits();
}

void* View::take_private_mapping(zap_view* view) {
  Mapping mapping = std::move(static_cast<View*>(view)->private_);
  const bool writable = mapping.data() != nullptr &&
                        mprotect(mapping.data(), mapping.size(), PROT_READ | PROT_WRITE) == 0;
  return writable ? mapping.release() : nullptr;
}

// The pages become writable too. If the kernel refuses, they are faulted in one by one.
void View::populate_pages(std::uint64_t offset, std::uint64_t length) {
  constexpr std::size_t kShortest = 128 * kKiB;
  const std::uint64_t end = length < kShortest ? 0 : offset + length;
  for (std::uint64_t at = offset - offset % kHugePageSize; at < end; at += kHugePageSize) {
    if (std::atomic<bool>& done = populated_[at / kHugePageSize]; !done) {
      done = true;
      madvise(start + at, std::min(kHugePageSize, offer_.length - at), MADV_POPULATE_READ);
    }
  }
}

}  // namespace libzap::shm
