#include <fstream>

#include "test/harness/folder.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

void expect_example_plugin_to_serve(const std::string& folder) {
  const Setting path("ZAP_LIBPATH", folder + "/plugins:" + folder + "/faulty");
  const std::string zapd = folder + "/moved/bin/zapd";
  Process server({zapd, "-x", "unix:" + folder + "/socket"});
  const std::string address = server.await("listening on ");
  expect_success({zapd, "-m", "writer", "-x", address});
  EXPECT_THAT(expect_success({folder + "/read_region", address}), HasSubstr("QUICK BROWN FOX"));

  Process bench({"zapctl", "bench", "--listen", "-x", address + "2"});
  bench.await("listening on ");
  for (const std::string op : {"read", "write", "send"}) {
    expect_success({"zapctl", "bench", "-x", address + "2", "--op", op, "--window", "4", "--count",
                    "50", "--size", op == "send" ? "16K" : "100000", "--check-all"});
  }

  expect_failure({zapd, "-x", "newer:/x"}, 1, "it has plugin interface 2, and this library has 1");
  expect_failure({zapd, "-x", "library:/x"}, 1, "it is not a zap plugin");
  expect_failure({zapd, "-x", "partial:/x"}, 1, "lacks a required member");
  expect_failure({zapd, "-m", "reader", "-x", "shorter:/no/server"}, 3, "cannot connect to");
  expect_failure({zapd, "-x", "renamed:/x"}, 1, "it calls itself 'unix'");
}

TEST(Install, PkgConfigBuildsProgramsAndPluginsThatRunAgainstAMovedInstall) {
  const Folder folder;
  expect_success(
      {source_path("test/programs/install.sh"), folder.path(), build_folder(), build_flags()});
  Process server({folder.path() + "/moved/bin/zap_test_shared_map", "-x", "sock:127.0.0.1:0"});
  expect_success({"zapd", "-m", "writer", "-x", server.await("listening on ")});
  expect_example_plugin_to_serve(folder.path());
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
