#include "protocol/automatic_key.hpp"

#include <filesystem>

#include "support/file.hpp"
#include "support/users.hpp"

namespace libzap::region {
namespace {

namespace fs = std::filesystem;

// Whether root is running with another user's HOME, as under `sudo -E`. Root must not use that
// user's key, or make folders there.
bool is_borrowed_by_root(const char* home) {
  struct stat status{};
  return geteuid() == 0 && stat(home, &status) == 0 && status.st_uid != 0;
}

// Empty if the user has no home folder.
fs::path key_path() {
  const fs::path folder = own_folder();
  return folder.empty() ? folder : folder / "key";
}

// Servers on many hosts may start at once in one home folder. The first link wins, and no server
// sees a key that is half written.
void make_key(const fs::path& path) {
  make_folders(path.parent_path());
  const std::string draft = fmt::format("{}.{:x}", path.string(), random_id());
  try {
    Key::create(draft);
    if (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST) {
      throw path_failure("cannot create", path);
    }
  } catch (const Failure&) {
    unlink(draft.c_str());
    throw;
  }
  unlink(draft.c_str());
  sync_folder(path.parent_path());
}

}  // namespace

fs::path own_folder() {
  if (const char* config = secure_getenv("XDG_CONFIG_HOME"); config != nullptr && *config == '/') {
    return fs::path(config) / "zap";
  }
  const char* variable = secure_getenv("HOME");
  const fs::path home = variable != nullptr && *variable != '\0' && !is_borrowed_by_root(variable)
                            ? variable
                            : find_user(geteuid()).value_or(User()).home;
  return home.empty() ? home : home / ".config/zap";
}

std::optional<Key> find_automatic_key() {
  const fs::path path = key_path();
  return access(path.c_str(), F_OK) == 0 ? std::optional(Key::load(path)) : std::nullopt;
}

Key provide_automatic_key() {
  const fs::path path = key_path();
  if (path.empty()) {
    throw Failure(ZAP_ERR_LOCAL_OPERATION, "this user has no home folder; set XDG_CONFIG_HOME");
  }
  if (access(path.c_str(), F_OK) != 0) {
    make_key(path);
  }
  return Key::load(path);
}

std::set<std::string> own_users() {
  std::set<std::string> identities;
  for (const uid_t number : {uid_t{0}, geteuid()}) {
    identities.insert(fmt::format("user:{}", number));
    if (const auto user = find_user(number)) {
      identities.insert("user:" + printable(user->name));
    }
  }
  return identities;
}

}  // namespace libzap::region
