#include "daemon/store/backing/usage.hpp"

#include "support/units.hpp"

namespace libzap::daemon {

void Usage::change(const std::string& name, std::uint64_t from, std::uint64_t to) {
  if (to > from && to - from > limits_.memory - std::min(memory_, limits_.memory)) {
    throw Failure(ZAP_ERR_RESOURCE,
                  "the {} of '{}' would pass the memory limit of {}, of which {} is in use; see "
                  "limits.memory",
                  format_size(to), name, format_size(limits_.memory), format_size(memory_));
  }
  memory_ = memory_ - from + to;
}

void Usage::add(const std::string& name, std::uint64_t charge) {
  if (regions_ >= limits_.regions) {
    throw Failure(ZAP_ERR_RESOURCE, "'{}' would pass the limit of {} regions; see limits.regions",
                  name, limits_.regions);
  }
  change(name, 0, charge);
  ++regions_;
}

void Usage::remove(std::uint64_t charge) {
  memory_ -= charge;
  --regions_;
}

}  // namespace libzap::daemon
