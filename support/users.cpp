#include "support/users.hpp"

#include <pwd.h>

#include <array>

#include "support/bytes.hpp"

namespace libzap {
namespace {

std::optional<User> look_up(auto function, auto key) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 * kKiB> strings;
  if (function(key, &entry, strings.data(), strings.size(), &found) != 0 || found == nullptr) {
    return std::nullopt;
  }
  return User{found->pw_name, found->pw_dir};
}

}  // namespace

std::optional<User> find_user(uid_t number) { return look_up(getpwuid_r, number); }

std::optional<User> find_user(const std::string& name) { return look_up(getpwnam_r, name.c_str()); }

}  // namespace libzap
