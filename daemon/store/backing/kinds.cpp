#include "daemon/store/backing/kinds.hpp"

#include <algorithm>
#include <array>

#include "daemon/store/backing/raw_backing.hpp"
#include "daemon/store/backing/versioned_backing.hpp"

namespace libzap::daemon {
namespace {

struct Kind {
  std::uint64_t flags;  // bits of enum zap_region_flag, besides ZAP_REGION_PERSIST
  std::uint64_t (*initial_charge)(std::uint64_t size);
  std::shared_ptr<Backing> (*make)(const BackingContext&, const region::Spec&);
};

template <typename Subclass>
constexpr Kind kind(std::uint64_t flags) {
  const auto make = [](const BackingContext& context,
                       const region::Spec& spec) -> std::shared_ptr<Backing> {
    return std::make_shared<Subclass>(context, spec);
  };
  return {flags, Subclass::initial_charge, make};
}

constexpr std::array kKinds{
    kind<RawBacking>(0),
    kind<VersionedBacking>(ZAP_REGION_VERSIONED),
};

const Kind* find_kind(std::uint64_t flags) {
  return std::ranges::find(kKinds, flags & ~std::uint64_t{ZAP_REGION_PERSIST}, &Kind::flags);
}

const Kind& kind_for(std::uint64_t flags) {
  if (!is_known_kind(flags)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "the daemon does not know the flags {:#x}", flags);
  }
  return *find_kind(flags);
}

}  // namespace

bool is_known_kind(std::uint64_t flags) { return find_kind(flags) != kKinds.end(); }

std::uint64_t initial_charge(const region::Spec& spec) {
  return kind_for(spec.flags).initial_charge(spec.size);
}

std::shared_ptr<Backing> make_backing(const BackingContext& context, const region::Spec& spec) {
  return kind_for(spec.flags).make(context, spec);
}

}  // namespace libzap::daemon
