#pragma once

namespace libzap::tools {

// zapctl info
void info(bool json);

}  // namespace libzap::tools
