#include "transports/tls/errors.hpp"

#include <openssl/err.h>

#include "support/owned.hpp"

namespace libzap::tls {
namespace {

void free_text(char* text) { OPENSSL_free(text); }

std::string expected_name(SSL* session) {
  X509_VERIFY_PARAM* parameters = SSL_get0_param(session);
  if (const char* host = X509_VERIFY_PARAM_get0_host(parameters, 0)) {
    return host;
  }
  const Owned<char, free_text> address(X509_VERIFY_PARAM_get1_ip_asc(parameters));
  return address ? address.get() : "";
}

std::string describe_verify_error(SSL* session) {
  switch (const long result = SSL_get_verify_result(session)) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return fmt::format(
          "is not for the name '{}'; use a name that it lists, or give one as server_name=",
          expected_name(session));
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return "has expired; renew it";
    case X509_V_ERR_CERT_REVOKED:
      return "has been revoked";
    case X509_V_ERR_UNABLE_TO_GET_CRL:
      return "comes from a CA that has no list in crl=; add that CA's revocation list";
    case X509_V_ERR_CRL_HAS_EXPIRED:
      return "cannot be checked, as the revocation list in crl= has expired; renew the list";
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return "is not valid yet; check both hosts' clocks";
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
      return "comes from an unknown CA; give that CA's certificate as ca=";
    default:
      return fmt::format("is not valid: {}", X509_verify_cert_error_string(result));
  }
}

Failure refusal_by_peer(int alert) {
  const auto refusal = [](std::string_view why) {
    return Failure(ZAP_ERR_REMOTE_PERMISSION, "the peer refused this side's certificate: {}", why);
  };
  switch (alert) {
    case SSL_AD_CERTIFICATE_REQUIRED:
      return {ZAP_ERR_REMOTE_PERMISSION,
              "the server requires a client certificate; give cert= and key="};
    case SSL_AD_CERTIFICATE_EXPIRED:
      return refusal("it has expired; renew it");
    case SSL_AD_CERTIFICATE_REVOKED:
      return refusal("it has been revoked");
    case SSL_AD_UNKNOWN_CA:
      return refusal("it comes from an unknown CA; give the peer that CA as ca=");
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
      return refusal("it has the wrong name or purpose, or is not valid; see the peer's log");
    default:
      return {ZAP_ERR_TRANSPORT, "the peer gave up on TLS: {}", SSL_alert_desc_string_long(alert)};
  }
}

}  // namespace

std::string take_error() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) {
    return describe_errno(ERR_GET_REASON(error));
  }
  if (ERR_GET_LIB(error) == ERR_LIB_PEM || ERR_GET_LIB(error) == ERR_LIB_OSSL_DECODER) {
    return "it does not hold one in PEM form";
  }
  const char* reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "OpenSSL gives no cause";
}

Failure session_failure(SSL* session) {
  const unsigned long error = ERR_peek_last_error();
  const int reason = ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
  const std::string cause = take_error();
  if (reason == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    return {ZAP_ERR_REMOTE_PERMISSION, "the {}'s certificate {}",
            SSL_is_server(session) != 0 ? "client" : "server", describe_verify_error(session)};
  }
  if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
    return {ZAP_ERR_REMOTE_PERMISSION, "the client has no certificate, which ca= requires"};
  }
  if (reason == SSL_R_UNSUPPORTED_PROTOCOL ||
      reason == SSL_AD_REASON_OFFSET + SSL_AD_PROTOCOL_VERSION) {
    return {ZAP_ERR_TRANSPORT, "the peer does not speak TLS 1.3"};
  }
  if (reason >= SSL_AD_REASON_OFFSET && reason <= SSL_AD_REASON_OFFSET + UINT8_MAX) {
    return refusal_by_peer(reason - SSL_AD_REASON_OFFSET);
  }
  return {ZAP_ERR_TRANSPORT, "TLS failed: {}", cause};
}

}  // namespace libzap::tls
