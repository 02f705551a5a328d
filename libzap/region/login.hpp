#pragma once

#include <zap/region.h>

#include "libzap/region/connection.hpp"
#include "protocol/key.hpp"

namespace libzap::region {

// An address has been answered, but not by the daemon or the session that it should lead to.
class WrongDaemon : public Failure {
 public:
  WrongDaemon(const std::string& address, std::uint64_t its_epoch)
      : Failure(ZAP_ERR_CONNECT, "{} leads to another daemon", address), epoch(its_epoch) {}

  std::uint64_t epoch;
};

// Who a client is, and how it proves that on a new connection. Any thread may use it.
class Login : Immovable {
 public:
  struct Terms {
    std::chrono::milliseconds patience{};  // with the handshake, and with each call
    std::vector<std::uint64_t> claims{};   // as in Hello
    ConnectionPtr lead{};                  // of a side rail
    std::uint64_t epoch = 0;               // that the daemon must have, or 0
    std::string member{};                  // that the daemon must be, as in Challenge; or ""
  };

  explicit Login(const zap_client_options& options);

  // The same identity, for a session of its own. It reads only what never changes in `original`.
  struct NewSession {};
  Login(const Login& original, NewSession);

  // With a key, each side proves that it has that key. Without one, the daemon may ask for the
  // automatic key, and lets the client in as a stranger if that is missing or wrong.
  Task<> run(Connection& connection, Terms terms);

  void report_notice(const std::string& text) const;

 private:
  [[nodiscard]] std::optional<Key> automatic_key() const;
  [[nodiscard]] std::optional<Key> current_key() const;

  const zap_client_options options_;  // its pointers to text are not kept valid
  Hello hello_;
  std::optional<Key> key_;  // as it was first read
  std::string key_file_;    // if it can be read again
  std::atomic<std::uint64_t> logins_ = 0;
};

}  // namespace libzap::region
