#pragma once

#include <zap/transport.h>

#include <set>
#include <string>
#include <string_view>

namespace libzap {

// The transports that have a file in the search path.
std::set<std::string> plugin_names();

// Finds zap_<name>.so and loads it for good. Throws Failure: PARAMETER if there is no such file,
// TRANSPORT if there is one that will not do.
zap_transport load_plugin(std::string_view name);

}  // namespace libzap
