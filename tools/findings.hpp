#pragma once

#include "tools/output.hpp"

namespace libzap::tools {

// Returns what zap_inspect() reports about a transport, or about all of them if `transport` is
// null. Each kind of finding is an array of objects under its plural name. "plugins" and "faults"
// are always present.
Json inspect(const char* transport);

}  // namespace libzap::tools
