#include "libzap/region/login.hpp"

#include <filesystem>

#include "protocol/automatic_key.hpp"

namespace libzap::region {

Login::Login(const zap_client_options& options) : options_(options) {
  if ((options.identity == nullptr) != (options.key_file == nullptr)) {
    throw Failure(ZAP_ERR_PARAMETER, "an identity and its key file go together");
  }
  hello_.client = random_bytes(kNonceSize);
  if (options.identity != nullptr) {
    check_name(options.identity, "an identity");
    hello_.identity = options.identity;
    key_ = Key::load(options.key_file);
    if (std::error_code error; std::filesystem::is_regular_file(options.key_file, error)) {
      key_file_ = std::filesystem::absolute(options.key_file, error);
    }
  } else {
    hello_.automatic_key = 1;
  }
}

Login::Login(const Login& original, NewSession)
    : options_(original.options_),
      hello_(original.hello_),
      key_(original.key_),
      key_file_(original.key_file_) {
  hello_.client = random_bytes(kNonceSize);
}

void Login::report_notice(const std::string& text) const {
  log(ZAP_LOG_INFO, text);
  if (options_.on_notice != nullptr) {
    options_.on_notice(text.c_str(), options_.context);
  }
}

// The key is read at each login, as the daemon may have made it since the last.
std::optional<Key> Login::automatic_key() const {
  try {
    return find_automatic_key();
  } catch (const Failure& failure) {
    report_notice(fmt::format("{}; going on without that key", failure.what()));
    return std::nullopt;
  }
}

// The file is read at each login, as its key may have been rotated. A program may since have lost
// the right to read it.
std::optional<Key> Login::current_key() const {
  try {
    return key_file_.empty() ? key_ : Key::load(key_file_);
  } catch (const Failure& failure) {
    log(ZAP_LOG_INFO, failure.what());
    return key_;
  }
}

Task<> Login::run(Connection& connection, Terms terms) {
  const std::optional<Key> key = current_key();
  Hello hello = hello_;
  hello.nonce = random_bytes(kNonceSize);
  hello.claims = std::move(terms.claims);
  hello.serial = ++logins_;
  hello.lead = terms.lead ? terms.lead->greeting().ours : "";
  const auto call = [&](Method method, const std::string& request) {
    return connection.call_within(terms.patience, method, request);
  };
  co_await connection.await_handshake(terms.patience);
  const auto challenge = decode<Challenge>(co_await call(Method::kHello, encode(hello)));
  if (challenge.version != hello.version) {
    throw OtherRelease(ZAP_ERR_NOT_SUPPORTED, "{}",
                       describe_mismatch(hello.version, challenge.version));
  }
  if ((terms.lead && challenge.lead != terms.lead->greeting().theirs) ||
      (terms.epoch != 0 && challenge.epoch != terms.epoch) ||
      (!terms.member.empty() && challenge.member != terms.member)) {
    throw WrongDaemon(connection.address(), challenge.epoch);
  }
  if (key) {
    const std::string ours = encode(key->prove(Key::Role::kClient, hello, challenge));
    const auto theirs = decode<Proof>(co_await call(Method::kProve, ours));
    if (!key->accepts(theirs, Key::Role::kServer, hello, challenge)) {
      throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{} did not prove that it has the key of '{}'",
                    connection.address(), hello.identity);
    }
  } else if (challenge.automatic_key != 0) {
    const auto own = automatic_key();
    const Proof ours = own ? own->prove(Key::Role::kClient, hello, challenge) : Proof();
    co_await call(Method::kProve, encode(ours));
  }
  connection.set_greeting({hello.nonce, challenge.nonce, hello.lead, challenge.epoch,
                           challenge.member, challenge.lease_ms});
}

}  // namespace libzap::region
