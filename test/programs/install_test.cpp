#include <fstream>

#include "test/harness/folder.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

TEST(Install, PkgConfigBuildsCAndCppProgramsThatRunAgainstAMovedInstall) {
  const Folder folder;
  expect_success(
      {ZAP_SOURCE_DIR "/test/programs/install.sh", folder.path(), ZAP_BUILD_DIR, ZAP_BUILD_FLAGS});
  Process server({folder.path() + "/moved/bin/zap_test_shared_map", "-x", "sock:127.0.0.1:0"});
  expect_success({"zapd", "-m", "writer", "-x", server.await("listening on ")});
}

TEST(Install, APathToLdmssPluginsIsPassedOverAndABrokenPluginIsNamed) {
  const Folder folder;
  for (const char* name : {"libzap_sock.so", "libzap_sock.so.0", "zap_broken.so"}) {
    std::ofstream(folder.path() + "/" + name) << "not a library";
  }
  const Setting path("ZAP_LIBPATH", "/nowhere::" + folder.path());
  Process server({"zapd", "-x", "sock:127.0.0.1:0"});
  expect_success({"zapd", "-m", "writer", "-x", server.await("listening on ")});
  expect_failure({"zapd", "-x", "broken:127.0.0.1:0"}, 1, folder.path() + "/zap_broken.so");
}

}  // namespace
}  // namespace libzap::test
