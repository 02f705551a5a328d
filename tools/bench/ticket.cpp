#include "tools/bench/ticket.hpp"

#include <openssl/crypto.h>

#include "cli/program.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::bench {

// No login has empty nonces, so this is no proof that zapd would take.
Ticket Ticket::from(const region::Key& key) {
  const region::Proof proof = key.prove(region::Key::Role::kClient, {}, {});
  Ticket ticket;
  copy_to(ticket.bytes.data(), region::bytes_of(proof.code).first(ticket.bytes.size()));
  return ticket;
}

Ticket Ticket::own() {
  try {
    const auto key = region::find_automatic_key();
    return key ? from(*key) : Ticket();
  } catch (const Failure& failure) {
    cli::say("Warning", fmt::format("{}; going on without that key", failure.what()));
    return {};
  }
}

bool Ticket::matches(const Ticket& other) const {
  return CRYPTO_memcmp(bytes.data(), other.bytes.data(), bytes.size()) == 0;
}

std::uint32_t Ticket::echo_method() const {
  return load_be<std::uint32_t>(bytes, 0) | std::uint32_t{1} << 31U;
}

}  // namespace libzap::bench
