#pragma once

#include <string>
#include <vector>

namespace libzap::tools {

// Returns the command that the user is likely to have meant by `typed`, or "".
std::string suggest_command(const std::string& typed, const std::vector<std::string>& commands);

}  // namespace libzap::tools
