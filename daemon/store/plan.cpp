#include "daemon/store/plan.hpp"

#include <zap/region.h>

#include "support/units.hpp"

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

std::uint64_t Usage::charge_for(std::uint64_t size, bool versioned) {
  return versioned ? 2 * std::min(size, UINT64_MAX / 2) : size;
}

void Usage::change(const std::string& name, std::uint64_t from, std::uint64_t to,
                   const Config::Limits& limits) {
  if (to > from && to - from > limits.memory - std::min(memory, limits.memory)) {
    throw Failure(ZAP_ERR_RESOURCE,
                  "the {} of '{}' would pass the memory limit of {}, of which {} is in use; see "
                  "limits.memory",
                  format_size(to), name, format_size(limits.memory), format_size(memory));
  }
  memory = memory - from + to;
}

void Usage::add(const region::Spec& spec, const Config::Limits& limits) {
  if (regions >= limits.regions) {
    throw Failure(ZAP_ERR_RESOURCE, "'{}' would pass the limit of {} regions; see limits.regions",
                  spec.name, limits.regions);
  }
  change(spec.name, 0, charge_for(spec.size, (spec.flags & ZAP_REGION_VERSIONED) != 0), limits);
  ++regions;
}

void Usage::remove(std::uint64_t charge) {
  memory -= charge;
  --regions;
}

std::vector<Checkpoint> plan_start(const Config& config, const StateFolder* folder) {
  std::map<std::string, Checkpoint> stored;
  for (const Checkpoint& head : folder == nullptr ? std::vector<Checkpoint>() : folder->survey()) {
    stored.emplace(head.spec.name, head);
  }
  std::vector<Checkpoint> plan;
  Usage usage;
  const auto add = [&](const Checkpoint& head, const Origin& origin) {
    try {
      usage.add(plan.emplace_back(head).spec, config.limits);
    } catch (const Failure& failure) {
      (origin.text.empty() ? config.limits.origin : origin).refuse("{}", failure.what());
    }
  };
  for (const Declaration& declared : config.regions) {
    if (auto found = stored.extract(declared.name)) {
      Checkpoint& head = found.mapped();
      check_fit(declared, head.spec, folder->file_of(declared.name));
      if (declared.size > std::exchange(head.spec.size, declared.size)) {
        head.id = region::random_id();
      }
      add(head, declared.origin);
    } else {
      add({{declared.name, declared.size, declared.flags, {}}, region::random_id()},
          declared.origin);
    }
  }
  for (const auto& [name, head] : stored) {
    add(head, config.state_dir.origin);
  }
  return plan;
}

}  // namespace libzap::daemon
