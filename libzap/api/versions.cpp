// The functions of zap/region.h for versioned regions and publications.
#include "libzap/api/region_arguments.hpp"
#include "libzap/region/publication.hpp"

using namespace libzap;
using namespace libzap::region;

namespace {

static_assert(Version::kStale == ZAP_REGION_VERSION_STALE);

Versioned& versioned(zap_region_t region) { return handle_of(region).versioned(); }

Publication& publication_of(zap_publication_t publication) {
  return *static_cast<Publication*>(required(publication, "the publication"));
}

void give(zap_region_version* out, const Version& version) {
  if (out != nullptr) {
    *out = public_form(version);
  }
}

Handle* handle_for(Client& client, Claim claim, unsigned access, std::uint64_t size) {
  auto slot = Region::open(client, claim.target(), access, size).first;
  return new Handle(std::move(slot), std::move(claim));
}

}  // namespace

zap_err_t zap_region_peek(zap_region_t region, zap_region_version* out) {
  return guarded([&] { give(out, versioned(region).version()); });
}

zap_err_t zap_region_load(zap_region_t region, void* buf, size_t capacity,
                          zap_region_version* out) {
  Version found;
  const zap_err_t status = guarded([&] {
    versioned(region).load({static_cast<unsigned char*>(buf), checked(buf, capacity).size()},
                           found);
  });
  give(out, found);
  return status;
}

zap_err_t zap_region_store(zap_region_t region, const void* buf, size_t len, uint64_t if_generation,
                           zap_region_version* out) {
  return guarded([&] { give(out, versioned(region).store(checked(buf, len), if_generation)); });
}

zap_err_t zap_region_watch(zap_region_t region, uint64_t seen, int timeout_ms,
                           zap_region_version* out) {
  return guarded([&] {
    const auto version = versioned(region).watch(seen, deadline_after(timeout_ms));
    give(out,
         version ? *version : throw Failure(ZAP_ERR_TIMEOUT, "the generation is still {}", seen));
  });
}

zap_err_t zap_region_pull(zap_region_t region, zap_region_version* out) {
  return guarded([&] { give(out, versioned(region).pull()); });
}

zap_err_t zap_region_hold(zap_region_t* out, zap_region_t region, zap_region_version* version) {
  return guarded([&] {
    *required(out, "the place for the hold") = nullptr;
    const auto& head = versioned(region).head();
    Claim claim = versioned(region).hold();
    const Version held = claim.record().version;
    *out = handle_for(head->client(), std::move(claim), ZAP_ACCESS_READ, held.length);
    give(version, held);
  });
}

zap_err_t zap_region_release(zap_region_t hold) {
  return guarded([&] { handle_of(hold).settled_claim(false).release(); });
}

zap_err_t zap_region_draft(zap_region_t* out, zap_region_t region, uint64_t if_generation) {
  return guarded([&] {
    *required(out, "the place for the draft") = nullptr;
    const auto& head = versioned(region).head();
    *out =
        handle_for(head->client(), versioned(region).draft(if_generation), kAllAccess, UINT64_MAX);
  });
}

zap_err_t zap_region_commit(zap_region_t draft, uint64_t length, zap_region_version* out) {
  return guarded([&] {
    Handle& handle = handle_of(draft);
    if (length > handle.size()) {
      throw too_long(handle.bytes().target().name, length, handle.size());
    }
    give(out, handle.settled_claim(true).commit(length));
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
    PublishRequest offer{name_of(name), given.every_ms == 0 ? kUsualIntervalMs : given.every_ms};
    if ((given.flags & ZAP_PUBLISH_UNTIMED) != 0) {
      offer.every_ms = 0;
    }
    if ((given.flags & ZAP_PUBLISH_AT_OFFSET) != 0 || given.offset_ms != 0) {
      offer.offset_ms = given.offset_ms;
    }
    *out = &Publication::open(client_of(client), std::move(offer), checked(buf, size));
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
