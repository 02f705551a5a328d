// The operations that a RemoteMemory refuses.
#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

void RemoteMemory::check(const Operation& operation) const {
  if (sealed_) {
    throw Failure(ZAP_ERR_PARAMETER, "this version of '{}' has been committed or released",
                  target_.name);
  }
  if (!range_within(operation.offset, operation.length, 0, size_)) {
    throw Failure(ZAP_ERR_REMOTE_LEN, "{} bytes at offset {} lie outside '{}', which has {} bytes",
                  operation.length, operation.offset, target_.name, size_);
  }
  if (operation.kind != ZAP_OP_READ && access_ != kAllAccess && target_.slot != 0) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "a hold of '{}' can only be read; write to a draft",
                  target_.name);
  }
  if (operation.kind != ZAP_OP_READ && access_ != kAllAccess) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "'{}' was opened only to read", target_.name);
  }
  if (operation.kind == ZAP_OP_ATOMIC && operation.offset % sizeof(std::uint64_t) != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the offset {} is not a multiple of 8", operation.offset);
  }
  if (operation.kind != ZAP_OP_ATOMIC && operation.data == nullptr && operation.length > 0 &&
      operation.map == nullptr) {
    throw Failure(ZAP_ERR_PARAMETER, "the buffer is NULL");
  }
  if (operation.map != nullptr &&
      !operation.map->covers(address_of(operation.data), operation.length)) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the buffer lies outside its map");
  }
}

// Of evenly spaced ranges, the first and the last stand for all.
void RemoteMemory::check(zap_op_kind kind, const Ranges& ranges, Map* map) const {
  check({kind});
  const std::size_t step = ranges.is_list() || ranges.size() < 2 ? 1 : ranges.size() - 1;
  for (std::size_t index = 0; index < ranges.size(); index += step) {
    const zap_range range = ranges[index];
    if (allows(kind, range) && range.buf != nullptr &&
        (map == nullptr || map->covers(address_of(range.buf), range.len))) [[likely]] {
      continue;
    }
    try {
      check({kind, range.offset, range.len, range.len == 0 ? nullptr : map, range.buf});
    } catch (const Failure& failure) {
      throw ranges.size() == 1 && !ranges.is_list()
          ? failure
          : Failure(failure.status(), "range {}: {}", index, failure.what());
    }
  }
}

}  // namespace libzap::region
