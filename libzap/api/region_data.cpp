// The functions of zap/region.h that read, write and atomically change a region's bytes.
#include "libzap/api/region_arguments.hpp"
#include "libzap/region/direct.hpp"
#include "libzap/region/transfer.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

// Returns the memory if a call may try a direct operation at once. Otherwise the call takes the
// long way, which explains any fault in it.
RemoteMemory* memory_for_direct(zap_region_t region, zap_op_kind kind, const zap_range& range) {
  RemoteMemory* memory =
      region == nullptr ? nullptr : static_cast<Handle*>(region)->bytes_or_null();
  const bool sound = memory != nullptr && memory->allows(kind, range) && range.buf != nullptr &&
                     memory->client().may_block();
  return sound ? memory : nullptr;
}

Ranges ranges_of(const zap_range* list, size_t count) {
  return Ranges(std::span(count == 0 ? list : required(list, "the list of ranges"), count));
}

Ranges ranges_of(const zap_strided* strided) {
  return Ranges(*required(strided, "the description of the ranges"));
}

Ranges ranges_of(const zap_range& range) { return {range.offset, checked(range.buf, range.len)}; }

// `given` are the arguments of ranges_of().
template <typename... Given>
[[gnu::noinline]] zap_err_t run_transfer(zap_region_t region, zap_op_kind kind, Given... given) {
  return guarded([&] {
    const Handle& handle = handle_of(region);
    handle.client().block_on(handle.transfer(kind, ranges_of(given...)));
  });
}

zap_err_t run_single(zap_region_t region, zap_op_kind kind, const zap_range& range) {
  RemoteMemory* memory = memory_for_direct(region, kind, range);
  if (memory != nullptr && range.len <= kLongestShortCopy && copy_directly(*memory, kind, range)) {
    return ZAP_ERR_OK;
  }
  return run_transfer(region, kind, range);
}

// It takes the parts of the operation, as copying a struct that has just been filled in stalls.
[[gnu::flatten]] zap_err_t start_single(zap_region_t region, zap_op_kind kind, uint64_t offset,
                                        zap_map_t map, const void* buf, size_t len,
                                        zap_region_done_fn_t done, void* context) {
  const auto start = [&] {
    Map& local = checked(map);
    required(done, "the callback");
    handle_of(region).start({kind, offset, len, &local, buf, nullptr, done, context});
  };
  return guarded(start);
}

template <typename... Given>
zap_err_t start_batch(zap_region_t region, zap_op_kind kind, zap_map_t map,
                      zap_region_done_fn_t done, void* context, Given... given) {
  return guarded([&] {
    const Handle& handle = handle_of(region);
    Map& local = checked(map);
    const Ranges ranges = ranges_of(given...);
    if (ranges.size() > ZAP_MAX_ASYNC_RANGES) {
      throw Failure(ZAP_ERR_PARAMETER,
                    "an asynchronous batch has at most {} ranges, and this has {}",
                    ZAP_MAX_ASYNC_RANGES, ranges.size());
    }
    handle.check(kind, ranges, &local);
    std::vector<zap_range> merged;
    RangeCutter(ranges).cut(merged, SIZE_MAX, SIZE_MAX);
    handle.start({kind, 0, 0, &local, pointer_to(local.address()), nullptr,
                  required(done, "the callback"), context, merged});
  });
}

[[gnu::noinline]] zap_err_t finish_atomic(zap_region_t region, uint64_t offset, zap_atomic& atomic,
                                          DirectAtomic direct) {
  return guarded([&] {
    const Handle& handle = handle_of(region);
    if (direct == DirectAtomic::kInDoubt) {
      throw atomic_in_doubt(handle.bytes());
    }
    atomic.previous = handle.client().block_on(handle.atomic(offset, atomic));
  });
}

zap_err_t run_atomic(zap_region_t region, uint64_t offset, zap_atomic atomic, uint64_t* previous) {
  constexpr size_t kWord = sizeof atomic.previous;
  RemoteMemory* memory = memory_for_direct(region, ZAP_OP_ATOMIC, {offset, &atomic, kWord});
  const DirectAtomic direct = memory != nullptr && offset % kWord == 0
                                  ? change_directly(*memory, offset, atomic)
                                  : DirectAtomic::kNotTried;
  const zap_err_t status =
      direct == DirectAtomic::kDone ? ZAP_ERR_OK : finish_atomic(region, offset, atomic, direct);
  if (status == ZAP_ERR_OK && previous != nullptr) {
    *previous = atomic.previous;
  }
  return status;
}

}  // namespace

[[gnu::flatten]] zap_err_t zap_region_read(zap_region_t region, uint64_t offset, void* buf,
                                           size_t len) {
  return run_single(region, ZAP_OP_READ, {offset, buf, len});
}

[[gnu::flatten]] zap_err_t zap_region_write(zap_region_t region, uint64_t offset, const void* buf,
                                            size_t len) {
  return run_single(region, ZAP_OP_WRITE, {offset, const_cast<void*>(buf), len});
}

zap_err_t zap_region_read_async(zap_region_t region, uint64_t offset, zap_map_t map, void* buf,
                                size_t len, zap_region_done_fn_t done, void* context) {
  return start_single(region, ZAP_OP_READ, offset, map, buf, len, done, context);
}

zap_err_t zap_region_write_async(zap_region_t region, uint64_t offset, zap_map_t map,
                                 const void* buf, size_t len, zap_region_done_fn_t done,
                                 void* context) {
  return start_single(region, ZAP_OP_WRITE, offset, map, buf, len, done, context);
}

[[gnu::flatten]] zap_err_t zap_region_fetch_add(zap_region_t region, uint64_t offset,
                                                uint64_t addend, uint64_t* previous) {
  return run_atomic(region, offset, {0, addend, 0, ZAP_ATOMIC_ADD}, previous);
}

[[gnu::flatten]] zap_err_t zap_region_compare_swap(zap_region_t region, uint64_t offset,
                                                   uint64_t expected, uint64_t desired,
                                                   uint64_t* previous) {
  return run_atomic(region, offset, {0, desired, expected, ZAP_ATOMIC_SWAP}, previous);
}

zap_err_t zap_region_readv(zap_region_t region, const zap_range* ranges, size_t count) {
  return run_transfer(region, ZAP_OP_READ, ranges, count);
}

zap_err_t zap_region_writev(zap_region_t region, const zap_range* ranges, size_t count) {
  return run_transfer(region, ZAP_OP_WRITE, ranges, count);
}

zap_err_t zap_region_read_strided(zap_region_t region, const zap_strided* ranges) {
  return run_transfer(region, ZAP_OP_READ, ranges);
}

zap_err_t zap_region_write_strided(zap_region_t region, const zap_strided* ranges) {
  return run_transfer(region, ZAP_OP_WRITE, ranges);
}

zap_err_t zap_region_readv_async(zap_region_t region, zap_map_t map, const zap_range* ranges,
                                 size_t count, zap_region_done_fn_t done, void* context) {
  return start_batch(region, ZAP_OP_READ, map, done, context, ranges, count);
}

zap_err_t zap_region_writev_async(zap_region_t region, zap_map_t map, const zap_range* ranges,
                                  size_t count, zap_region_done_fn_t done, void* context) {
  return start_batch(region, ZAP_OP_WRITE, map, done, context, ranges, count);
}

zap_err_t zap_region_read_strided_async(zap_region_t region, zap_map_t map,
                                        const zap_strided* ranges, zap_region_done_fn_t done,
                                        void* context) {
  return start_batch(region, ZAP_OP_READ, map, done, context, ranges);
}

zap_err_t zap_region_write_strided_async(zap_region_t region, zap_map_t map,
                                         const zap_strided* ranges, zap_region_done_fn_t done,
                                         void* context) {
  return start_batch(region, ZAP_OP_WRITE, map, done, context, ranges);
}
