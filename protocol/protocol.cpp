#include "protocol/protocol.hpp"

namespace libzap::region {

Failure lapsed(const std::string& name) {
  return {ZAP_ERR_LAPSED,
          "the daemon has taken back this version of '{}': the connection was lost, the region has "
          "moved, or a write stalled for its whole timeout and was not committed",
          name};
}

Failure too_long(const std::string& name, std::uint64_t length, std::uint64_t size) {
  return {ZAP_ERR_REMOTE_LEN, "{} bytes do not fit '{}', which has {} bytes", length, name, size};
}

}  // namespace libzap::region
