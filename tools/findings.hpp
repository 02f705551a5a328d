#pragma once

#include "tools/output.hpp"

namespace libzap::tools {

// What zap_inspect() reports of a transport, or of all for null: for each kind, an array of objects
// under its plural. "plugins" and "faults" are always there.
Json inspect(const char* transport);

}  // namespace libzap::tools
