// Shared secrets, and proofs of having one. All of this throws Failure.
#pragma once

#include "protocol/protocol.hpp"

namespace libzap::region {

constexpr std::size_t kNonceSize = 32;

std::string random_bytes(std::size_t count);
std::uint64_t random_id();  // never 0

class Key {
 public:
  enum class Role : std::uint8_t { kClient, kServer };

  // The secret is the file's content, less the white space around it. Only the file's owner may
  // have any right to it.
  static Key load(const std::string& path);
  static Key of_secret(std::string secret);

  // What a new key's file holds.
  static std::string generate();

  // Writes a new key to a file of mode 0600, which must not exist yet.
  static void create(const std::string& path);

  Key(const Key&) = default;
  Key& operator=(const Key&) = default;
  ~Key();

  bool operator==(const Key&) const = default;

  // A proof is valid only for this role, hello and challenge.
  [[nodiscard]] Proof prove(Role role, const Hello& hello, const Challenge& challenge) const;
  [[nodiscard]] bool accepts(const Proof& proof, Role role, const Hello& hello,
                             const Challenge& challenge) const;

  // Tells keys apart, and does not reveal them.
  [[nodiscard]] std::string fingerprint() const { return prove(Role::kServer, {}, {}).code; }

 private:
  Key() = default;

  std::string secret_;
};

}  // namespace libzap::region
