// The kinds of region. A new kind is a subclass of Backing, and a row of the table in kinds.cpp.
#pragma once

#include "daemon/store/backing/backing.hpp"

namespace libzap::daemon {

// Whether the flags name a kind of region. The other functions throw Failure if they do not.
bool is_known_kind(std::uint64_t flags);

inline bool is_same_kind(std::uint64_t flags, std::uint64_t others) {
  return ((flags ^ others) & ~std::uint64_t{ZAP_REGION_PERSIST}) == 0;
}

// The memory that a new region counts for.
std::uint64_t initial_charge(const region::Spec& spec);

// The result has no memory until Backing::allocate().
std::shared_ptr<Backing> make_backing(const BackingContext& context, const region::Spec& spec);

}  // namespace libzap::daemon
