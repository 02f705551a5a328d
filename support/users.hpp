#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace libzap {

struct User {
  std::string name;
  std::string home;
};

// Both look the user up in the host's user database, which may be a slow directory service.
std::optional<User> find_user(uid_t number);
std::optional<User> find_user(const std::string& name);

}  // namespace libzap
