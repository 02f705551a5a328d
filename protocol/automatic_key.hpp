// The key that a server without an auth section shares with its own user: zap-security(7).
#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "protocol/key.hpp"

namespace libzap::region {

// The identity of whoever has that key.
inline constexpr std::string_view kOwner = "owner";

// The folder that has the key, such as ~/.config/zap. It is empty if the user has no home folder.
std::filesystem::path own_folder();

// Nothing if this user has none. Throws Failure for a file that is there, but cannot be used.
std::optional<Key> find_automatic_key();

// For a server, which makes the key if there is none. Throws Failure.
Key provide_automatic_key();

// The identities on shm of root and of this process's own user, who need no key.
std::set<std::string> own_users();

}  // namespace libzap::region
