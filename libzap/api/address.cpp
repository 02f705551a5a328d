// The calls of zap_addr_parse(3).
#include "libzap/core/base/address.hpp"

#include <zap/ext.h>

#include "libzap/core/base/error.hpp"

using libzap::Address;

zap_err_t zap_addr_parse(zap_addr_t* out, const char* text) {
  return libzap::guarded([&] {
    *libzap::required(out, "the place for the address") = nullptr;
    *out = new Address(Address::parse(libzap::required(text, "the address")));
  });
}

void zap_addr_free(zap_addr_t address) { delete static_cast<Address*>(address); }

const char* zap_addr_transport(zap_addr_t address) {
  return static_cast<Address*>(address)->transport.c_str();
}

bool zap_addr_is_wildcard(zap_addr_t address) {
  return static_cast<Address*>(address)->is_wildcard();
}

const char* zap_addr_rail(zap_addr_t address, size_t index) {
  const std::vector<std::string>& rails = static_cast<Address*>(address)->rails;
  return index < rails.size() ? rails[index].c_str() : nullptr;
}
