#include "tools/bench/access_token.hpp"

#include <openssl/crypto.h>

#include "cli/program.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::bench {

// The token is a proof over empty nonces. No login has those, so zapd would never accept it.
AccessToken AccessToken::from(const region::Key& key) {
  const region::Proof proof = key.prove(region::Key::Role::kClient, {}, {});
  AccessToken token;
  copy_to(token.bytes.data(), region::bytes_of(proof.code).first(token.bytes.size()));
  return token;
}

AccessToken AccessToken::of_this_user() {
  try {
    const auto key = region::find_automatic_key();
    return key ? from(*key) : AccessToken();
  } catch (const Failure& failure) {
    cli::say("Warning", fmt::format("{}; going on without that key", failure.what()));
    return {};
  }
}

bool AccessToken::matches(const AccessToken& other) const {
  return CRYPTO_memcmp(bytes.data(), other.bytes.data(), bytes.size()) == 0;
}

std::uint32_t AccessToken::echo_method() const {
  return load_be<std::uint32_t>(bytes, 0) | std::uint32_t{1} << 31U;
}

}  // namespace libzap::bench
