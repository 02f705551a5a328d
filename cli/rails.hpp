#pragma once

#include <zap/cxx/region.hpp>

#include "cli/json.hpp"

namespace libzap::cli {

// Returns an object for each rail, with its share of the striped bytes from 0 to 1.
Json describe_rails(const std::vector<RailInfo>& rails);

// Formats one of those objects as a sentence.
std::string format_rail(const Json& rail);

}  // namespace libzap::cli
