#include "cli/local_daemon.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>

#include "cli/program.hpp"
#include "protocol/automatic_key.hpp"

namespace libzap::cli {
namespace {

namespace fs = std::filesystem;

// Hosts may share a home folder, and the containers of a host may not share a network.
std::string own_prefix() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return fmt::format("daemon-{}-{}-", host.data(), network.st_ino);
}

// Returns the files of the daemons that run here, and removes the others.
std::vector<fs::path> announcements() {
  const std::string prefix = own_prefix();
  std::vector<fs::path> found;
  std::error_code no_folder;
  for (const auto& entry : fs::directory_iterator(region::own_folder(), no_folder)) {
    if (!entry.path().filename().string().starts_with(prefix)) {
      continue;
    }
    const Fd file(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (flock(file.get(), LOCK_SH | LOCK_NB) == 0) {
      unlink(entry.path().c_str());
    } else if (errno == EWOULDBLOCK) {
      found.push_back(entry.path());
    }
  }
  return found;
}

// The fastest first.
std::vector<std::string> addresses_in(const fs::path& path) {
  std::vector<std::string> addresses;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    for (const std::string_view everywhere : {":*:", ":0.0.0.0:", ":[::]:"}) {
      if (const std::size_t at = line.find(everywhere); at != std::string::npos) {
        line.replace(at, everywhere.size(), ":localhost:");
      }
    }
    addresses.push_back(line);
  }
  std::ranges::sort(addresses, std::greater(), [](const std::string& address) {
    return std::pair(address.starts_with("shm:"), address.starts_with("sock:"));
  });
  return addresses;
}

}  // namespace

// The file gets its name once it is whole and locked.
LocalAnnouncement::LocalAnnouncement(const std::vector<std::string>& addresses) {
  const fs::path folder = region::own_folder();
  if (folder.empty()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "this user has no home folder");
  }
  make_folders(folder);
  announcements();
  const std::string name = fmt::format("{}{}", own_prefix(), getpid());
  const std::string draft = folder / ("." + name);
  const File& file = file_.emplace(File::open(draft, O_WRONLY | O_CREAT | O_TRUNC));
  try {
    for (const std::string& address : addresses) {
      file.write(region::bytes_of(address + "\n"));
    }
    path_ = folder / name;
    if (flock(file.fd(), LOCK_EX) != 0 || rename(draft.c_str(), path_.c_str()) != 0) {
      throw file.failure("cannot create");
    }
  } catch (const Failure&) {
    unlink(draft.c_str());
    throw;
  }
}

LocalAnnouncement::~LocalAnnouncement() { unlink(path_.c_str()); }

std::vector<std::string> find_local_daemon() {
  constexpr const char* kSystemSocket = "/run/zapd/socket";
  const std::vector<fs::path> own = announcements();
  if (own.size() > 1) {
    std::string choices;
    for (const fs::path& each : own) {
      if (const auto addresses = addresses_in(each); !addresses.empty()) {
        choices += (choices.empty() ? "-x " : " or -x ") + addresses.front();
      }
    }
    throw Fatal(Exit::kUsage, "several daemons run here, so give an address: {}", choices);
  }
  if (!own.empty()) {
    return addresses_in(own.front());
  }
  if (access(kSystemSocket, F_OK) == 0) {
    return {fmt::format("shm:{}", kSystemSocket)};
  }
  return {};
}

}  // namespace libzap::cli
