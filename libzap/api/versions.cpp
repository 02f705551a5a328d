// The functions of zap/region.h for versioned regions and publications.
#include "libzap/api/region_arguments.hpp"
#include "libzap/region/publication.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

static_assert(Version::kStale == ZAP_REGION_VERSION_STALE);

Publication& publication_of(zap_publication_t publication) {
  return *static_cast<Publication*>(required(publication, "the publication"));
}

// This keeps the region alive, as its handle may be closed during an asynchronous call.
Task<> peek(std::shared_ptr<Versioned> region, zap_region_version* out) {
  const Version version = co_await region->peek();
  give(out, version);
}

}  // namespace

zap_err_t zap_region_peek(zap_region_t region, zap_region_version* out) {
  return guarded([&] { block_on(region, peek(versioned(region), out)); });
}

zap_err_t zap_region_peek_async(zap_region_t region, zap_region_version* out,
                                zap_region_done_fn_t done, void* context) {
  return guarded([&] {
    start_async(handle_of(region).client(), peek(versioned(region), out), done, context);
  });
}

zap_err_t zap_region_store(zap_region_t region, const void* buf, size_t len, uint64_t if_generation,
                           zap_region_version* out) {
  const iovec whole{const_cast<void*>(buf), len};
  return zap_region_storev(region, &whole, 1, if_generation, out);
}

zap_err_t zap_region_storev(zap_region_t region, const iovec* pieces, size_t count,
                            uint64_t if_generation, zap_region_version* out) {
  return guarded([&] {
    const ScatteredValue value(
        {count == 0 ? pieces : required(pieces, "the list of pieces"), count});
    give(out, block_on(region, versioned(region)->store(value, if_generation)));
  });
}

zap_err_t zap_region_watch(zap_region_t region, uint64_t seen, int timeout_ms,
                           zap_region_version* out) {
  return guarded([&] {
    const auto version =
        block_on(region, versioned(region)->watch(seen, deadline_after(timeout_ms)));
    if (!version) {
      throw Failure(ZAP_ERR_TIMEOUT, "the generation is still {}", seen);
    }
    give(out, *version);
  });
}

zap_err_t zap_region_pull(zap_region_t region, zap_region_version* out) {
  return guarded([&] { give(out, block_on(region, versioned(region)->pull())); });
}

zap_err_t zap_region_hold(zap_region_t* out, zap_region_t region, zap_region_version* version) {
  return guarded([&] {
    *required(out, "the place for the hold") = nullptr;
    Version held;
    *out = block_on(region, handle_of(region).hold(held)).release();
    give(version, held);
  });
}

zap_err_t zap_region_release(zap_region_t hold) {
  return guarded([&] { block_on(hold, handle_of(hold).release()); });
}

zap_err_t zap_region_map_private(zap_region_t hold, void** out) {
  return guarded([&] {
    *required(out, "the place for the pointer") = nullptr;
    *out = block_on(hold, handle_of(hold).map_privately()).release();
  });
}

zap_err_t zap_region_draft(zap_region_t* out, zap_region_t region, uint64_t if_generation) {
  return guarded([&] {
    *required(out, "the place for the draft") = nullptr;
    *out = block_on(region, handle_of(region).draft(if_generation)).release();
  });
}

zap_err_t zap_region_commit(zap_region_t draft, uint64_t length, zap_region_version* out) {
  return guarded([&] { give(out, block_on(draft, handle_of(draft).commit(length))); });
}

zap_err_t zap_region_diff(zap_region_t region, uint64_t offset, const void* buf, size_t len,
                          zap_range_fn_t report, void* context) {
  return guarded([&] {
    required(report, "the function to report to");
    for (const zap_range& range :
         block_on(region, handle_of(region).diff(offset, checked(buf, len)))) {
      report(&range, context);
    }
  });
}

zap_err_t zap_publish(zap_publication_t* out, zap_client_t client, const char* name,
                      const void* buf, size_t size, const zap_publish_options* options) {
  constexpr std::uint64_t kUsualIntervalMs = 1000;
  return guarded([&] {
    *required(out, "the place for the publication") = nullptr;
    const zap_publish_options given = checked_options(options);
    if (size == 0 || size > PTRDIFF_MAX) {
      throw Failure(ZAP_ERR_PARAMETER, "{} bytes cannot be published", size);
    }
    if ((given.flags & ~std::uint64_t{ZAP_PUBLISH_UNTIMED | ZAP_PUBLISH_AT_OFFSET}) != 0) {
      throw Failure(ZAP_ERR_NOT_SUPPORTED, "a flag is set that needs a newer libzap");
    }
    PublishRequest request{name_of(name), given.every_ms == 0 ? kUsualIntervalMs : given.every_ms};
    if ((given.flags & ZAP_PUBLISH_UNTIMED) != 0) {
      request.every_ms = 0;
    }
    if ((given.flags & ZAP_PUBLISH_AT_OFFSET) != 0 || given.offset_ms != 0) {
      request.offset_ms = given.offset_ms;
    }
    *out = &Publication::open(client_of(client), std::move(request), checked(buf, size));
  });
}

void zap_publication_begin(zap_publication_t publication) {
  guarded([&] { publication_of(publication).begin(); });
}

zap_err_t zap_publication_commit(zap_publication_t publication, size_t length) {
  return guarded([&] { publication_of(publication).commit(length); });
}

zap_err_t zap_publication_notify(zap_publication_t publication) {
  return guarded([&] { publication_of(publication).notify(); });
}

void zap_publication_free(zap_publication_t publication) {
  if (publication != nullptr) {
    guarded([&] { publication_of(publication).free(); });
  }
}
