#pragma once

#include <array>
#include <cstdint>

#include "protocol/key.hpp"

namespace libzap::bench {

// What a client shows to be let in by the benchmark's server. It is derived from the user's
// automatic key, and is of no use with zapd.
struct AccessToken {
  static AccessToken from(const region::Key& key);

  // This user's. It is all zeros if there is no key.
  static AccessToken of_this_user();

  [[nodiscard]] bool matches(const AccessToken& other) const;

  // RPC takes no connect data, so there the ticket is the number under which the echo is served.
  [[nodiscard]] std::uint32_t echo_method() const;

  std::array<unsigned char, 16> bytes{};
};

// Short enough for every transport's rejection.
inline constexpr const char* kAccessDenied =
    "access denied: it serves only its own user; copy that user's ~/.config/zap/key, or start it "
    "with --open";

}  // namespace libzap::bench
