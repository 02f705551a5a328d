// How zapctl finds a daemon on its own host without an address.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/file.hpp"
#include "support/immovable.hpp"

namespace libzap::cli {

// Lists a daemon's addresses in a file beside its user's automatic key. The file counts only while
// it is locked, so one that a killed daemon has left misleads nobody.
class LocalAnnouncement : Immovable {
 public:
  explicit LocalAnnouncement(const std::vector<std::string>& addresses);  // throws Failure
  ~LocalAnnouncement();

 private:
  std::string path_;
  std::optional<File> file_;
};

// Returns the addresses of this user's daemon, or else that of the system's, or none. Throws Fatal
// if this user has several.
std::vector<std::string> find_local_daemon();

}  // namespace libzap::cli
