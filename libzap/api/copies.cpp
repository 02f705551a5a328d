// The functions of zap/region.h that load a value, and that keep a copy of one up to date.
#include "libzap/api/region_arguments.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

Copy& copy_of(zap_copy_t copy) { return *static_cast<Copy*>(required(copy, "the copy")); }

MutableBytes buffer_of(void* buf, size_t capacity) {
  return {static_cast<unsigned char*>(buf), checked(buf, capacity).size()};
}

template <typename Buffers>
void make_copy(zap_copy_t* out, const Buffers& buffers, unsigned flags) {
  if ((flags & ~unsigned{ZAP_COPY_FILLED | ZAP_COPY_CHECKED}) != 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "a flag is set that needs a newer libzap");
  }
  const auto copy = std::make_shared<Copy>(buffers, flags);
  *out = (copy->handle = copy).get();
}

// Returns a share in the copy. Until that is destroyed, no other call can have the copy.
std::shared_ptr<Copy> borrow(zap_copy_t handle) {
  Copy& copy = copy_of(handle);
  if (copy.in_use.exchange(true)) {
    throw Failure(ZAP_ERR_BUSY, "a refresh of this copy is under way");
  }
  return {&copy, [owner = copy.handle](Copy* borrowed) { borrowed->in_use = false; }};
}

// `source` is a Versioned, or the Handle of a hold.
template <typename Source>
Task<> fill(Source source, Copy& copy, zap_region_version* out) {
  Version found;
  try {
    copy.begin();
    co_await source->refresh(copy, found);
  } catch (const std::exception&) {
    give(out, found);
    throw;
  }
  give(out, found);
}

// These keep the region and the copy alive, as either may be closed during an asynchronous call.
Task<> load_value(std::shared_ptr<Versioned> region, MutableBytes into, zap_region_version* out) {
  Copy copy(into, 0);
  co_await fill(std::move(region), copy, out);
}

template <typename Source>
Task<> refresh(Source source, std::shared_ptr<Copy> borrowed, zap_region_version* out) {
  const std::shared_ptr<Copy> copy = std::move(borrowed);  // and so free again before the callback
  co_await fill(std::move(source), *copy, out);
  copy->list_changes();
}

}  // namespace

zap_err_t zap_region_load(zap_region_t region, void* buf, size_t capacity,
                          zap_region_version* out) {
  give(out, {});
  return guarded(
      [&] { block_on(region, load_value(versioned(region), buffer_of(buf, capacity), out)); });
}

zap_err_t zap_region_load_async(zap_region_t region, void* buf, size_t capacity,
                                zap_region_version* out, zap_region_done_fn_t done, void* context) {
  give(out, {});
  return guarded([&] {
    start_async(handle_of(region).client(),
                load_value(versioned(region), buffer_of(buf, capacity), out), done, context);
  });
}

zap_err_t zap_copy_new(zap_copy_t* out, void* buf, size_t capacity, unsigned flags) {
  return guarded([&] {
    *required(out, "the place for the copy") = nullptr;
    make_copy(out, buffer_of(buf, capacity), flags);
  });
}

zap_err_t zap_copy_new_ranges(zap_copy_t* out, const zap_range* ranges, size_t count,
                              unsigned flags) {
  return guarded([&] {
    *required(out, "the place for the copy") = nullptr;
    make_copy(out, std::span(count == 0 ? ranges : required(ranges, "the list of ranges"), count),
              flags);
  });
}

void zap_copy_free(zap_copy_t copy) {
  if (copy != nullptr) {
    const auto last = std::move(static_cast<Copy*>(copy)->handle);
  }
}

zap_err_t zap_copy_move(zap_copy_t copy, void* buf, size_t capacity) {
  return guarded([&] { borrow(copy)->move_to(buffer_of(buf, capacity)); });
}

zap_err_t zap_region_refresh(zap_region_t region, zap_copy_t copy, zap_region_version* out) {
  give(out, {});
  return guarded([&] {
    Handle& handle = handle_of(region);
    block_on(region, handle.is_hold() ? refresh(&handle, borrow(copy), out)
                                      : refresh(handle.versioned(), borrow(copy), out));
  });
}

zap_err_t zap_region_refresh_async(zap_region_t region, zap_copy_t copy, zap_region_version* out,
                                   zap_region_done_fn_t done, void* context) {
  give(out, {});
  return guarded([&] {
    start_async(handle_of(region).client(), refresh(versioned(region), borrow(copy), out), done,
                context);
  });
}

const zap_range* zap_copy_changes(zap_copy_t copy, size_t* count) {
  const std::vector<zap_range>& changes = static_cast<Copy*>(copy)->changes();
  *count = changes.size();
  return changes.data();
}

uint64_t zap_copy_moved_bytes(zap_copy_t copy) { return static_cast<Copy*>(copy)->moved_bytes(); }
