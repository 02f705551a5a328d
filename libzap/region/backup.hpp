// A region as a file of this host, in the format of a checkpoint. Both functions block, and throw
// Failure.
#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

void back_up(Client& client, const std::string& name, const std::string& path);

// An empty `name` stands for the one in the file. Returns the new region's name.
std::string restore(Client& client, const std::string& path, const std::string& name);

}  // namespace libzap::region
