#include "protocol/key.hpp"
#include "tools/output.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

void generate_key(const std::string& path, bool json) {
  region::Key::create(path);
  if (json) {
    print_json({{"file", path}});
  }
}

}  // namespace libzap::tools
