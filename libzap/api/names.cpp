// The conversions and names of zap_err_str(3).

// LDMS has this function inline, so its header must too. Other languages need it in the library.
#define zap_err_str inline_err_str
#include <zap/ext.h>
#undef zap_err_str

#include <array>
#include <cerrno>

extern "C" [[gnu::visibility("default")]] const char* zap_err_str(zap_err_t error) {
  return inline_err_str(error);
}

const char* zap_version() { return PACKAGE_VERSION; }

zap_err_t zap_errno2zerr(int error) {
  switch (error) {
    case ENOTCONN:
      return ZAP_ERR_NOT_CONNECTED;
    case ENOMEM:
    case ENOBUFS:
      return ZAP_ERR_RESOURCE;
    case ECONNREFUSED:
      return ZAP_ERR_CONNECT;
    case EISCONN:
      return ZAP_ERR_BUSY;
    case EFAULT:
    case EINVAL:
      return ZAP_ERR_PARAMETER;
    default:
      return ZAP_ERR_ENDPOINT;
  }
}

int zap_zerr2errno(zap_err_t error) {
  constexpr std::array<int, ZAP_ERR_INTERRUPTED + 1> kErrno{
      0,              // OK
      EINVAL,         // PARAMETER
      EIO,            // TRANSPORT
      ENOTCONN,       // ENDPOINT
      EADDRNOTAVAIL,  // ADDRESS
      ENETUNREACH,    // ROUTE
      EFAULT,         // MAPPING
      ENOBUFS,        // RESOURCE
      EBUSY,          // BUSY
      ENOSPC,         // NO_SPACE
      EPROTOTYPE,     // INVALID_MAP_TYPE
      ECONNREFUSED,   // CONNECT
      ENOTCONN,       // NOT_CONNECTED
      EHOSTUNREACH,   // HOST_UNREACHABLE
      E2BIG,          // LOCAL_LEN
      EOPNOTSUPP,     // LOCAL_OPERATION
      EPERM,          // LOCAL_PERMISSION
      EFAULT,         // REMOTE_MAP
      EFAULT,         // REMOTE_LEN
      EPERM,          // REMOTE_PERMISSION
      EOPNOTSUPP,     // REMOTE_OPERATION
      ETIMEDOUT,      // RETRY_EXCEEDED
      ETIMEDOUT,      // TIMEOUT
      EPIPE,          // FLUSH
      EOPNOTSUPP,     // NOT_SUPPORTED
      EINVAL,         // LAST
      EEXIST,         // EXISTS
      EAGAIN,         // CONFLICT
      ESTALE,         // LAPSED
      EINTR,          // INTERRUPTED
  };
  const auto index = static_cast<unsigned>(error);
  return index < kErrno.size() ? kErrno[index] : EINVAL;
}

const char* zap_event_str(zap_event_type_t type) {
  constexpr std::array<const char*, ZAP_EVENT_LAST> kNames{
      "ZAP_EVENT_UNKNOWN",
      "ZAP_EVENT_CONNECT_REQUEST",
      "ZAP_EVENT_CONNECT_ERROR",
      "ZAP_EVENT_CONNECTED",
      "ZAP_EVENT_REJECTED",
      "ZAP_EVENT_DISCONNECTED",
      "ZAP_EVENT_RECV_COMPLETE",
      "ZAP_EVENT_READ_COMPLETE",
      "ZAP_EVENT_WRITE_COMPLETE",
      "ZAP_EVENT_RENDEZVOUS",
      "ZAP_EVENT_SEND_MAPPED_COMPLETE",
      "ZAP_EVENT_SEND_COMPLETE",
  };
  if (type == ZAP_EVENT_ATOMIC_COMPLETE) {
    return "ZAP_EVENT_ATOMIC_COMPLETE";
  }
  const auto index = static_cast<unsigned>(type);
  return kNames[index < kNames.size() ? index : 0];
}
