// The regions that are made for producers and for other daemons.
#include "daemon/store/store.hpp"

namespace libzap::daemon {
namespace {

// A client has made it, or has committed or published its value.
bool belongs_to_clients(const Region& region) {
  return (!region.declared && !region.maker) ||
         (!region.is_mirror() && region.versions->version().generation != 0);
}

}  // namespace

region::Rights Store::rights_for(const std::string& name, const Maker& maker) const {
  if (maker != Maker()) {
    return entry_rights_.contains(maker) ? entry_rights_.at(maker) : region::Rights();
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

void Store::provide(const std::string& name, std::uint64_t size, const Collection* entry,
                    const Feed* feed, const Done& done) {
  const Maker maker = entry == nullptr ? Maker() : Maker(entry->title(), entry->as);
  const RegionPtr region = find(name);
  const auto assign = [this, name, maker, done](const Outcome& failure) {
    if (const RegionPtr own = failure ? nullptr : find(name)) {
      own->maker = maker;
      own->head.spec.rights = rights_for(name, maker);
    }
    done(failure);
  };
  const Outcome refusal = outcome_of([&] {
    region::check_name(name, "a region's name");
    if (!region) {
      create({name, std::max<std::uint64_t>(size, 1), ZAP_REGION_VERSIONED, {}}, assign);
    } else if (!region->versions) {
      throw Failure(ZAP_ERR_EXISTS, "the region '{}' exists, and is not versioned", name);
    } else if (region->feed != nullptr && region->feed != feed) {
      throw Failure(ZAP_ERR_EXISTS, "'{}' is already collected from {}", name, region->source);
    } else if (entry != nullptr && entry->is_pattern() && region->feed == nullptr &&
               belongs_to_clients(*region)) {
      throw Failure(ZAP_ERR_EXISTS,
                    "'{}' is a client's region here, so no pattern takes it over; remove it, or "
                    "collect under another name with 'as'",
                    name);
    } else if (region->maker && (region->maker == Maker()) != (maker == Maker())) {
      // Its last version would pass to other readers.
      throw Failure(ZAP_ERR_EXISTS, "'{}' was collected from {}; remove it first", name,
                    region->source);
    } else if (region->maker && size != 0) {
      region->versions->resize(size);
      region->head.spec.size = size;
    } else if (size > region->size()) {
      throw region::too_long(name, size, region->size());
    }
  });
  if (refusal || region) {
    region && region->maker ? assign(refusal) : done(refusal);
  }
}

}  // namespace libzap::daemon
