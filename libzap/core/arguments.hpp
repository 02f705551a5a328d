// Checks that the C functions share.
#pragma once

#include <zap/ext.h>

#include "libzap/core/endpoint.hpp"

namespace libzap {

inline Endpoint& checked(zap_ep_t ep) { return endpoint_of(required(ep, "the endpoint")); }

inline Map& checked(zap_map_t map) { return map_of(required(map, "a map")); }

inline const Address& checked(zap_addr_t address) {
  return *static_cast<Address*>(required(address, "the address"));
}

inline Bytes checked(const void* data, std::size_t length) {
  return bytes_at(length == 0 ? data : required(data, "the data"), length);
}

}  // namespace libzap
