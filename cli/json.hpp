#pragma once

#include <nlohmann/json.hpp>

#include "cli/program.hpp"

namespace libzap::cli {

using Json = nlohmann::ordered_json;

// Prints `value` on stdout as one line. Throws Fatal if the line cannot be written.
inline void print_json(const Json& value) {
  print_result(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace libzap::cli
