// These functions print results on stdout, for people to read.
#pragma once

#include <cstddef>
#include <string>

#include "cli/json.hpp"

namespace libzap::tools {

using cli::Json;
using cli::print_json;

// Formats a value as text that stays within one line.
std::string cell(const Json& value);

// Prints an array of objects that have the same keys as a table, with the keys as its heading.
void print_table(const Json& rows, std::size_t indent = 0);

// Prints each member of an object on a line. A member that is an object, or an array of objects,
// becomes a table.
void print_fields(const Json& object);

}  // namespace libzap::tools
