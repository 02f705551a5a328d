#pragma once

#include <nlohmann/json.hpp>

namespace libzap::tools {

using Json = nlohmann::ordered_json;

// What zap_inspect() reports of a transport, or of all for null: for each kind, an array of objects
// under its plural. "plugins" and "faults" are always there.
Json inspect(const char* transport);

void print_json(const Json& value);

}  // namespace libzap::tools
