// Checks that the C functions share.
#pragma once

#include <zap/ext.h>

#include <algorithm>

#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {

inline Endpoint& checked(zap_ep_t ep) { return endpoint_of(required(ep, "the endpoint")); }

inline Map& checked(zap_map_t map) { return map_of(required(map, "a map")); }

inline const Address& checked(zap_addr_t address) {
  return *static_cast<Address*>(required(address, "the address"));
}

// A program that was built against an older header has a shorter struct, and one built against a
// newer header may not use what this library lacks. NULL gives the defaults.
template <typename Options>
Options checked_options(const Options* given) {
  constexpr std::size_t kLongest = 4096;
  Options options{};
  if (given != nullptr) {
    const Bytes bytes = bytes_at(given, given->size);
    const std::size_t known = std::min(bytes.size(), sizeof options);
    if (bytes.size() < sizeof options.size || bytes.size() > kLongest) {
      throw Failure(ZAP_ERR_PARAMETER, "the options' size must be set to that of their struct");
    }
    if (std::ranges::any_of(bytes.subspan(known), [](unsigned char byte) { return byte != 0; })) {
      throw Failure(ZAP_ERR_NOT_SUPPORTED, "an option is set that needs a newer libzap");
    }
    std::memcpy(&options, given, known);
  }
  return options;
}

inline Bytes checked(const void* data, std::size_t length) {
  return bytes_at(length == 0 ? data : required(data, "the data"), length);
}

}  // namespace libzap
