#include "daemon/store/backing/segment.hpp"

#include "cli/program.hpp"

namespace libzap::daemon {

Segment::Segment(std::size_t size, For purpose, TrafficPtr traffic, std::uint64_t id)
    : id_(id), size_(size), quota_(purpose), traffic_(std::move(traffic)) {
  void* memory = nullptr;
  cli::check(zap_alloc(&memory, size));
  memory_.reset(static_cast<unsigned char*>(memory));
  huge_bytes_ = zap_huge_bytes(memory);
  renew_maps();
}

Segment::Segment(const SegmentRecord& record, TrafficPtr traffic)
    : id_(record.id),
      size_(record.size),
      quota_(For::kMove),
      traffic_(std::move(traffic)),
      huge_bytes_(record.huge_bytes) {
  void* memory = nullptr;
  cli::check(zap_alloc_adopt(&memory, static_cast<int>(record.descriptor)));
  memory_.reset(static_cast<unsigned char*>(memory));
  renew_maps();
}

SegmentRecord Segment::hand_over(HandoverWriter& handover) const {
  return {id_, handover.pass(zap_alloc_descriptor(memory_.get())), size_, huge_bytes_};
}

void Segment::renew_maps() {
  const auto renew = [this](std::optional<Map>& map, Access access) {
    Map fresh(std::as_writable_bytes(bytes()), access);
    zap_map_count_traffic(fresh.get(), traffic_.get());
    map = std::move(fresh);
  };
  renew(writable_, Access::kReadWrite);
  renew(read_only_, Access::kRead);
}

zap_map_t Segment::map(unsigned access) const {
  const std::optional<Map>& map = access == region::kReadWrite ? writable_ : read_only_;
  return map ? map->get() : nullptr;
}

void Segment::revoke_maps() {
  writable_.reset();
  read_only_.reset();
}

}  // namespace libzap::daemon
