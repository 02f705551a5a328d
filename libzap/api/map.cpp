// The calls of zap_map(3).
#include "libzap/core/memory/map.hpp"

#include "libzap/core/base/error.hpp"

using libzap::map_of;

zap_err_t zap_map(zap_map_t* out, void* address, size_t len, zap_access_t access) {
  return libzap::guarded([&] {
    const std::uint64_t base = libzap::address_of(address);
    *libzap::required(out, "the place for the map") = nullptr;
    if (base + len < base || (address == nullptr && len != 0)) {
      throw libzap::Failure(ZAP_ERR_PARAMETER, "cannot map {} bytes at {:#x}: that is not memory",
                            len, base);
    }
    *out = new libzap::Map(base, len, access);
  });
}

zap_map_t zap_map_get(zap_map_t map) {
  map_of(map).add_user();
  return map;
}

zap_err_t zap_unmap(zap_map_t map) {
  return libzap::guarded([&] { map_of(libzap::required(map, "the map")).drop_user(); });
}

char* zap_map_addr(zap_map_t map) { return libzap::pointer_to<char>(map_of(map).address()); }

size_t zap_map_len(zap_map_t map) { return map_of(map).length(); }

void zap_map_count_traffic(zap_map_t map, zap_traffic* total) {
  map_of(map).count_traffic_in(total);
}
