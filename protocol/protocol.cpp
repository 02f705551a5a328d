#include "protocol/protocol.hpp"

#include <algorithm>

namespace libzap::region {

Failure lapsed(const std::string& name) {
  return {
      ZAP_ERR_LAPSED,
      "the daemon has taken back this version of '{}': the daemon has restarted, the client was "
      "away for too long, the region has moved, failed over or been removed, or a write stalled "
      "for its whole "
      "timeout and was not committed",
      name};
}

std::string describe_mismatch(std::uint64_t of_client, std::uint64_t of_daemon) {
  return fmt::format(
      "this client speaks version {} of the region protocol, and the daemon version {}; upgrade {}",
      of_client, of_daemon, of_client < of_daemon ? "the client's libzap" : "zapd");
}

bool Description::includes(const Position& position) const {
  return position.branch == 0 || position.branch == epoch ||
         std::ranges::count(intact, position.branch) > 0 ||
         std::ranges::any_of(lineage, [&](const Position& kept) {
           return kept.branch == position.branch && kept.mark >= position.mark;
         });
}

Failure too_long(const std::string& name, std::uint64_t length, std::uint64_t size) {
  return {ZAP_ERR_REMOTE_LEN, "{} bytes do not fit '{}', which has {} bytes", length, name, size};
}

}  // namespace libzap::region
