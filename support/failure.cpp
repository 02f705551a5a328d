#include "support/failure.hpp"

#include <system_error>

namespace libzap {
namespace {

zap_err_t status_of(int error) {
  switch (error) {
    case EADDRINUSE:
      return ZAP_ERR_BUSY;
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case ENODEV:
      return ZAP_ERR_ADDRESS;
    case ENETDOWN:
    case ENETUNREACH:
      return ZAP_ERR_ROUTE;
    case EHOSTDOWN:
    case EHOSTUNREACH:
      return ZAP_ERR_HOST_UNREACHABLE;
    case ECONNREFUSED:
      return ZAP_ERR_CONNECT;
    case ECONNRESET:
    case ENOTCONN:
    case EPIPE:
      return ZAP_ERR_NOT_CONNECTED;
    case ETIMEDOUT:
      return ZAP_ERR_TIMEOUT;
    case EACCES:
    case EPERM:
      return ZAP_ERR_LOCAL_PERMISSION;
    case EFAULT:
      return ZAP_ERR_MAPPING;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
    case ENOSPC:
      return ZAP_ERR_RESOURCE;
    default:
      return ZAP_ERR_TRANSPORT;
  }
}

std::string_view remedy(int error) {
  switch (error) {
    case EMFILE:
      return "; raise the limit with ulimit -n";
    case EADDRINUSE:
      return "; stop what holds the port, or choose another";
    case ECONNREFUSED:
      return "; is a server listening there?";
    default:
      return "";
  }
}

}  // namespace

std::string describe_errno(int error) {
  return fmt::format("{}{}", std::generic_category().message(error), remedy(error));
}

Failure system_failure(std::string_view what, int error) {
  return {status_of(error), "{}{}{}", what, what.empty() ? "" : ": ", describe_errno(error)};
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

void keep_cause(std::string& kept, std::string_view cause) noexcept {
  try {
    kept = cause;
  } catch (const std::bad_alloc&) {
    kept = "out of memory";
  }
}

}  // namespace libzap
