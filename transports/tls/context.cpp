#include "transports/tls/context.hpp"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include <mutex>

#include "transports/tls/errors.hpp"

namespace libzap::tls {
namespace {

struct Files {
  explicit Files(zap_link_t link)
      : ca(option(link, "ca", "ZAP_TLS_CA")),
        cert(option(link, "cert", "ZAP_TLS_CERT")),
        key(option(link, "key", "ZAP_TLS_KEY")),
        crl(option(link, "crl", "ZAP_TLS_CRL")) {
    if (cert.empty() != key.empty()) {
      throw Failure(ZAP_ERR_PARAMETER,
                    "a certificate and its key go together; give cert= and key=");
    }
  }

  // Returns text that changes whenever one of the files does.
  [[nodiscard]] std::string fingerprint() const {
    std::string text;
    for (const std::string& path : {ca, cert, key, crl}) {
      struct stat file{};
      stat(path.c_str(), &file);
      text += fmt::format("{} {} {}.{} {}\n", file.st_dev, file.st_ino, file.st_ctim.tv_sec,
                          file.st_ctim.tv_nsec, path);
    }
    return text;
  }

  std::string ca;
  std::string cert;
  std::string key;
  std::string crl;
};

void check_loaded(int result, const char* what, const std::string& path) {
  if (result != 1) {
    throw Failure(ZAP_ERR_PARAMETER, "cannot use '{}' as {}: {}", printable(path), what,
                  take_error());
  }
}

void load_own_certificate(SSL_CTX* context, const Files& files) {
  // OpenSSL would ask for a passphrase on the terminal.
  bool encrypted = false;
  SSL_CTX_set_default_passwd_cb_userdata(context, &encrypted);
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void* asked) {
    *static_cast<bool*>(asked) = true;
    return -1;
  });
  check_loaded(SSL_CTX_use_certificate_chain_file(context, files.cert.c_str()), "a certificate",
               files.cert);
  const int loaded = SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM);
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
  if (encrypted) {
    ERR_clear_error();
    throw Failure(ZAP_ERR_PARAMETER, "the key '{}' has a passphrase; remove it with openssl pkey",
                  printable(files.key));
  }
  check_loaded(loaded == 1 ? SSL_CTX_check_private_key(context) : 0, "that certificate's key",
               files.key);
}

// Every certificate of a chain is looked up, so each CA in the chain needs a list in the file.
void load_revocation_lists(SSL_CTX* context, const std::string& path) {
  X509_STORE* store = SSL_CTX_get_cert_store(context);
  X509_LOOKUP* lookup = X509_STORE_add_lookup(store, X509_LOOKUP_file());
  const auto load = [&](int form) { return X509_load_crl_file(lookup, path.c_str(), form) > 0; };
  check_loaded(lookup != nullptr && (load(X509_FILETYPE_PEM) || load(X509_FILETYPE_ASN1)) ? 1 : 0,
               "a revocation list", path);
  ERR_clear_error();
  X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
}

// OpenSSL decodes a certificate's extensions at its first use, and publishes them without a lock
// that a thread sanitizer can see. After this, the threads that share the CAs only read them.
void decode_authorities(SSL_CTX* context) {
  const auto* objects = X509_STORE_get0_objects(SSL_CTX_get_cert_store(context));
  for (int index = 0; index < sk_X509_OBJECT_num(objects); ++index) {
    if (X509* certificate = X509_OBJECT_get0_X509(sk_X509_OBJECT_value(objects, index))) {
      X509_check_purpose(certificate, -1, 0);
    }
  }
  ERR_clear_error();
}

Context make_context(const Files& files) {
  // OpenSSL's exit handler would free what I/O threads are still using.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  ERR_clear_error();
  Context context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  if (!context || SSL_CTX_set_min_proto_version(context.get(), TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_ciphersuites(
          context.get(),
          "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256") != 1) {
    throw Failure(ZAP_ERR_RESOURCE, "cannot set up TLS 1.3: {}", take_error());
  }
  // No session is resumed, so every connection's certificate is checked afresh.
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_default_read_buffer_len(context.get(), 68 * kKiB);
  if (!files.ca.empty()) {
    check_loaded(SSL_CTX_load_verify_locations(context.get(), files.ca.c_str(), nullptr), "a CA",
                 files.ca);
    decode_authorities(context.get());
  }
  if (!files.crl.empty()) {
    load_revocation_lists(context.get(), files.crl);
  }
  if (!files.cert.empty()) {
    load_own_certificate(context.get(), files);
  }
  return context;
}

// Reading the system's store takes far longer than a handshake, so the last context is kept.
Context client_context(const Files& files) {
  struct Cache {
    std::mutex mutex;
    std::string fingerprint;
    Context context;
  };
  static auto* const cache = new Cache();  // I/O threads outlive exit handlers
  std::string fingerprint = files.fingerprint();
  // This never waits for the lock, because after a fork its holder may be gone.
  if (const std::unique_lock lock(cache->mutex, std::try_to_lock);
      lock && cache->fingerprint == fingerprint) {
    return cache->context;
  }
  Context context = make_context(files);
  if (files.ca.empty()) {
    SSL_CTX_set_default_verify_paths(context.get());
    decode_authorities(context.get());
  }
  if (const std::unique_lock lock(cache->mutex, std::try_to_lock); lock) {
    cache->fingerprint = std::move(fingerprint);
    cache->context = context;
  }
  return context;
}

Session new_session(const Context& context) {
  Session session(SSL_new(context.get()));
  if (!session) {
    throw Failure(ZAP_ERR_RESOURCE, "cannot start a TLS session: {}", take_error());
  }
  return session;
}

void expect_name(SSL* session, std::string name) {
  name.resize(std::min(name.size(), name.find('%')));  // a certificate holds no zone
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name.c_str()) == 1) {
    return;
  }
  if (name.ends_with('.')) {
    name.pop_back();
  }
  SSL_set_hostflags(session,
                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  // OpenSSL takes an empty name for none, and a leading dot for any host in the domain.
  if (name.empty() || name.starts_with('.') || SSL_set1_host(session, name.c_str()) != 1 ||
      SSL_set_tlsext_host_name(session, name.c_str()) != 1) {
    throw Failure(ZAP_ERR_PARAMETER, "no certificate can be for the name '{}'", name);
  }
}

std::string text_of(const ASN1_STRING* string) {
  unsigned char* utf8 = nullptr;
  const int length = ASN1_STRING_to_UTF8(&utf8, string);
  const std::unique_ptr<unsigned char, void (*)(void*)> owner(
      utf8, [](void* bytes) { OPENSSL_free(bytes); });
  return printable(std::string(utf8, utf8 + std::max(length, 0)));
}

}  // namespace

Context server_context(zap_link_t link) {
  for (const char* name : {"server_name", "insecure"}) {
    if (zap_tp_option(link, name, 0) != nullptr) {
      throw Failure(ZAP_ERR_PARAMETER, "the option '{}' is for clients", name);
    }
  }
  const Files files(link);
  if (files.cert.empty()) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "a tls listener needs a certificate; give cert= and key=, or set ZAP_TLS_CERT "
                  "and ZAP_TLS_KEY");
  }
  if (files.ca.empty() && !files.crl.empty()) {
    throw Failure(ZAP_ERR_PARAMETER, "a listener checks certificates against crl= only with ca=");
  }
  Context context = make_context(files);
  if (!files.ca.empty()) {
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return context;
}

Session server_session(const Context& context) {
  Session session = new_session(context);
  SSL_set_accept_state(session.get());
  return session;
}

Session client_session(zap_link_t link, const SocketAddress& server) {
  const char* insecure = zap_tp_option(link, "insecure", 0);
  if (insecure != nullptr && *insecure != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the option 'insecure' takes no value");
  }
  Session session = new_session(client_context(Files(link)));
  std::string name = option(link, "server_name");
  if (name.empty()) {
    name = zap_tp_host(link) != nullptr ? zap_tp_host(link) : server.unmapped().host();
  }
  expect_name(session.get(), name);
  SSL_set_verify(session.get(), insecure != nullptr ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(session.get());
  return session;
}

std::string identity_of(SSL* session) {
  const X509* certificate = SSL_get0_peer_certificate(session);
  if (certificate == nullptr || SSL_get_verify_mode(session) == SSL_VERIFY_NONE) {
    return "";
  }
  const X509_NAME* subject = X509_get_subject_name(certificate);
  // A name runs from the general to the specific, as in DC=example, CN=Users, CN=alice.
  const X509_NAME_ENTRY* last = nullptr;
  bool has_equal = false;  // as in CN=Users+CN=alice, whose order means nothing
  for (int index = -1; (index = X509_NAME_get_index_by_NID(subject, NID_commonName, index)) >= 0;) {
    const X509_NAME_ENTRY* entry = X509_NAME_get_entry(subject, index);
    has_equal = last != nullptr && X509_NAME_ENTRY_set(last) == X509_NAME_ENTRY_set(entry);
    last = entry;
  }
  if (last != nullptr && !has_equal) {
    return text_of(X509_NAME_ENTRY_get_data(last));
  }
  const Owned<GENERAL_NAMES, GENERAL_NAMES_free> others(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  for (int index = 0; index < sk_GENERAL_NAME_num(others.get()); ++index) {
    if (const GENERAL_NAME* name = sk_GENERAL_NAME_value(others.get(), index);
        name->type == GEN_DNS) {
      return text_of(name->d.dNSName);
    }
  }
  return "";
}

}  // namespace libzap::tls
