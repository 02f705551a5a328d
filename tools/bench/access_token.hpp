#pragma once

#include <array>
#include <cstdint>

#include "protocol/key.hpp"

namespace libzap::bench {

// The value that a client presents to the benchmark's server to get in. It is derived from the
// user's automatic key, and is of no use with zapd.
struct AccessToken {
  static AccessToken from(const region::Key& key);

  // Returns the token of this user's automatic key, or all zeros if there is no key.
  static AccessToken of_this_user();

  [[nodiscard]] bool matches(const AccessToken& other) const;

  // RPC takes no connect data, so an RPC client presents its token as the method number of the
  // echo.
  [[nodiscard]] std::uint32_t echo_method() const;

  std::array<unsigned char, 16> bytes{};
};

// This text is short enough for every transport to carry in a rejection.
inline constexpr const char* kAccessDenied =
    "access denied: it serves only its own user; copy that user's ~/.config/zap/key, or start it "
    "with --open";

}  // namespace libzap::bench
