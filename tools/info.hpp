#pragma once

namespace libzap::tools {

// Runs zapctl info.
void info(bool json);

}  // namespace libzap::tools
