#include "daemon/config/feed_rights.hpp"

namespace libzap::daemon {

FeedRights::FeedRights(const Config& config) : rules_(config.rules) {
  for (const Collection& entry : config.collect) {
    by_entry_[FeedOwner::of(entry)].readers = entry.readers;
  }
}

region::Rights FeedRights::of(const std::string& name, const FeedOwner& owner) const {
  if (!owner.is_producer()) {
    return by_entry_.contains(owner) ? by_entry_.at(owner) : region::Rights();
  }
  region::Rights all;
  for (const auto& [pattern, rights] : rules_) {
    if (matches_name(pattern, name)) {
      all.readers.insert(all.readers.end(), rights.readers.begin(), rights.readers.end());
      all.writers.insert(all.writers.end(), rights.writers.begin(), rights.writers.end());
    }
  }
  return all;
}

}  // namespace libzap::daemon
