#include "daemon/store/plan.hpp"

#include <zap/region.h>

#include "daemon/store/backing/kinds.hpp"

namespace libzap::daemon {

void check_fit(const Declaration& declared, const region::Spec& stored, const std::string& file) {
  if (declared.flags != stored.flags) {
    declared.origin.refuse(
        "'{}' has the checkpoint '{}'; give it 'persist: true' and 'versioned: {}', or remove that",
        declared.name, file, (stored.flags & ZAP_REGION_VERSIONED) != 0);
  }
  if (declared.size < stored.size) {
    declared.origin.refuse("'{}' cannot shrink from the {} bytes in its checkpoint '{}'",
                           declared.name, stored.size, file);
  }
}

std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder) {
  std::map<std::string, Checkpoint> stored;
  for (const Checkpoint& header :
       folder == nullptr ? std::vector<Checkpoint>() : folder->survey()) {
    if (!is_known_kind(header.spec.flags)) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "the checkpoint '{}' is of a kind that needs a newer zapd",
                    folder->file_of(header.spec.name));
    }
    stored.emplace(header.spec.name, header);
  }
  std::vector<Checkpoint> plan;
  Usage usage(config.limits);
  const auto add = [&](const Checkpoint& header, const Origin& origin) {
    try {
      usage.add(header.spec.name, initial_charge(header.spec));
      plan.push_back(header);
    } catch (const Failure& failure) {
      (origin.text.empty() ? config.limits.origin : origin).refuse("{}", failure.what());
    }
  };
  for (const Declaration& declared : config.regions) {
    if (auto found = stored.extract(declared.name)) {
      Checkpoint& header = found.mapped();
      check_fit(declared, header.spec, folder->file_of(declared.name));
      if (declared.size > std::exchange(header.spec.size, declared.size)) {
        header.id = region::random_id();
      }
      add(header, declared.origin);
    } else {
      add({{declared.name, declared.size, declared.flags, {}}, region::random_id()},
          declared.origin);
    }
  }
  for (const auto& [name, header] : stored) {
    add(header, config.state_dir.origin);
  }
  return plan;
}

void warn_if_unfinished(const StateFolder& folder, const Saved& saved) {
  if (saved.unfinished != 0) {
    log::warn("the checkpoint '{}' ends with {} bytes of an unfinished update, which are left out",
              folder.file_of(saved.header.spec.name), saved.unfinished);
  }
}

}  // namespace libzap::daemon
