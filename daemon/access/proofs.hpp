#pragma once

#include "daemon/config/config.hpp"

namespace libzap::daemon {

// The ways in which a configuration lets a client prove who it is.
class Proofs {
 public:
  using Patterns = std::vector<std::string>;

  Proofs(const Config& config, const Auth& auth);

  // Why no client can match the pattern, or "" if one can.
  [[nodiscard]] std::string obstacle(const std::string& pattern) const;
  [[nodiscard]] bool allow_any(const Patterns& patterns) const;

  // These log a warning for each pattern that has an obstacle.
  void check(const std::string& place, const Patterns& patterns) const;
  void check(const std::string& place, const region::Rights& rights) const;

 private:
  std::vector<std::string> key_names_;
  bool has_anonymous_;
  bool has_users_ = false;
  bool has_certificates_ = false;
};

}  // namespace libzap::daemon
