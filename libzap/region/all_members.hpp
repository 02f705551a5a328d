// The calls that concern every member of a cluster. They work on a single daemon too.
#pragma once

#include "libzap/region/route.hpp"

namespace libzap::region {

// Returns a page of the regions whose names come after that one.
Task<std::vector<Description>> list_page(Client& client, std::string after);

// Returns how many regions were synced.
Task<std::uint64_t> sync_all(Client& client);

}  // namespace libzap::region
