#include "test/harness/build.hpp"

namespace libzap::test {

std::string build_folder() { return ZAP_BUILD_DIR; }

std::string source_path(const std::string& relative) { return ZAP_SOURCE_DIR "/" + relative; }

std::string program_path(const std::string& name) {
  // In place of these two, libtool leaves shell scripts, which are slow under emulation.
  if (name == "zapd" || name == "zapctl") {
    return build_folder() + "/.libs/" + name;
  }
  return name.starts_with('/') ? name : build_folder() + "/" + name;
}

std::string build_flags() { return ZAP_BUILD_FLAGS; }

}  // namespace libzap::test
