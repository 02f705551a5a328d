// Results on stdout, for programs and for people.
#pragma once

#include <cstddef>
#include <string>

#include "cli/json.hpp"

namespace libzap::tools {

using cli::Json;
using cli::print_json;

// A value as text within one line.
std::string cell(const Json& value);

// An array of like objects, under a line with their keys.
void print_table(const Json& rows, std::size_t indent = 0);

// An object's members, a line each. One that is itself an array of objects becomes a table.
void print_fields(const Json& object);

}  // namespace libzap::tools
