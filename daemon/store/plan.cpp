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

namespace {

bool persists(std::uint64_t flags) { return (flags & ZAP_REGION_PERSIST) != 0; }

// The checkpoints that are not those of inherited regions.
std::map<std::string, Checkpoint> find_stored(const StateFolder& folder,
                                              const Inheritance& inherited) {
  std::set<std::string> known;
  for (const auto& [name, region] : inherited.regions) {
    if (inherited.keeps_folder && persists(region.flags)) {
      known.insert(folder.file_of(name));
    }
  }
  std::map<std::string, Checkpoint> stored;
  for (Checkpoint& header : folder.survey(known)) {
    const std::string name = header.spec.name;
    if (!is_known_kind(header.spec.flags)) {
      throw Failure(ZAP_ERR_LOCAL_OPERATION,
                    "the checkpoint '{}' is of a kind that needs a newer zapd",
                    folder.file_of(name));
    }
    const auto running = inherited.regions.find(name);
    if (running == inherited.regions.end()) {
      stored.emplace(name, std::move(header));
    } else if (running->second.id != header.id || !persists(running->second.flags)) {
      throw Failure(
          ZAP_ERR_EXISTS,
          "'{}' is not a checkpoint of the region '{}' that zapd has now; remove one of the two",
          folder.file_of(name), name);
    }
  }
  return stored;
}

void check_kept(const Declaration& declared, std::uint64_t flags) {
  if (!is_same_kind(flags, declared.flags) || (persists(flags) && !persists(declared.flags))) {
    declared.origin.refuse(
        "'{}' keeps its content only with 'versioned: {}'{}; to change that, take it out of the "
        "file, send SIGHUP, and remove it",
        declared.name, (flags & ZAP_REGION_VERSIONED) != 0,
        persists(flags) ? " and 'persist: true'" : "");
  }
}

// Counts the inherited regions, at the sizes that they are to have. As at a reload, a limit only
// stops them from growing.
void count_inherited(const Config& config, const Inheritance& inherited, Usage& usage) {
  std::map<std::string, const Declaration*> declarations;
  for (const Declaration& declared : config.regions) {
    declarations.emplace(declared.name, &declared);
  }
  std::vector<region::Spec> growing;
  for (const auto& [name, region] : inherited.regions) {
    region::Spec spec{name, region.size, region.flags, {}};
    if (const auto found = declarations.find(name); found != declarations.end()) {
      check_kept(*found->second, region.flags);
      spec.size = found->second->size;
    }
    if (persists(region.flags) && config.state_dir.text.empty()) {
      Origin().refuse("'{}' is persistent, so the configuration needs a state_dir", name);
    }
    if (spec.size > region.size) {
      growing.push_back(spec);
    } else {
      usage.count(name, initial_charge(spec));
    }
  }
  for (const region::Spec& spec : growing) {
    if (const Outcome shortage = outcome_of([&] { usage.add(spec.name, initial_charge(spec)); })) {
      config.limits.origin.refuse("{}", shortage->what());
    }
  }
}

}  // namespace

std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder,
                                   const Inheritance& inherited) {
  std::map<std::string, Checkpoint> stored;
  if (folder != nullptr) {
    stored = find_stored(*folder, inherited);
  }
  std::vector<Checkpoint> plan;
  Usage usage(config.limits);
  count_inherited(config, inherited, usage);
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
    } else if (!inherited.regions.contains(declared.name)) {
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
