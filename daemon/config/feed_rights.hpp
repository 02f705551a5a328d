#pragma once

#include "daemon/config/config.hpp"

namespace libzap::daemon {

// For whom the daemon has made a region: an entry under `collect`, or with empty members any
// producer. Such a region follows the size of its source, and gets its rights from FeedRights.
struct FeedOwner {
  static FeedOwner of(const Collection& entry) { return {entry.title(), entry.as}; }
  [[nodiscard]] bool is_producer() const { return title.empty(); }
  auto operator<=>(const FeedOwner&) const = default;

  std::string title;
  std::string as;
};

// The rights that a configuration gives to the regions which the daemon makes for its feeds.
class FeedRights {
 public:
  explicit FeedRights(const Config& config);

  [[nodiscard]] region::Rights of(const std::string& name, const FeedOwner& owner) const;
  [[nodiscard]] const std::vector<Rule>& producer_rules() const { return rules_; }

 private:
  std::vector<Rule> rules_;
  std::map<FeedOwner, region::Rights> by_entry_;
};

}  // namespace libzap::daemon
