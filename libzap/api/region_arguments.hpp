// Checks and conversions that the functions of zap/region.h share.
#pragma once

#include "libzap/api/arguments.hpp"
#include "libzap/region/handle.hpp"

namespace libzap::region {

inline Client& client_of(zap_client_t client) {
  return *static_cast<Client*>(required(client, "the client"));
}

inline Handle& handle_of(zap_region_t region) {
  return *static_cast<Handle*>(required(region, "the region"));
}

inline std::string name_of(const char* name) {
  check_name(required(name, "the region's name"), "a region's name");
  return name;
}

inline zap_region_version public_form(const Version& version) {
  return {version.generation,
          version.length,
          version.checksum,
          version.time_ms,
          version.flags & Version::kStale,
          {}};
}

}  // namespace libzap::region
