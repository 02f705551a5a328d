#pragma once

#include <zap/group.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/owned.hpp"

namespace libzap::cli {

using EndpointHandle = Owned<zap_ep, zap_free>;

// An address such as "sock:localhost:20000", both as the user wrote it and as the library parsed
// it. It does not change after construction, so its owner may share it with any thread.
struct Address {
  // Throws Failure if the address is malformed.
  explicit Address(std::string written);

  // Creates an endpoint of this address's transport. Throws Failure.
  [[nodiscard]] EndpointHandle new_endpoint(zap_cb_fn_t callback, void* context,
                                            zap_group_t group = nullptr) const;

  // Returns whether this address's transport can be loaded and has the capability.
  [[nodiscard]] bool can(zap_capability capability) const;

  [[nodiscard]] std::vector<std::string> rails() const;  // of which most addresses have one

  std::string text;
  Owned<zap_addr, zap_addr_free> handle;
};

// Calls zap_reject() with the reason, cut to the length that every transport can carry.
void reject(zap_ep_t ep, std::string_view reason) noexcept;

// Parses all the addresses before any is used, so that a malformed one is always reported.
std::vector<Address> parse_addresses(const std::vector<std::string>& texts);

}  // namespace libzap::cli
