#include "test/programs/programs.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

TEST(Manual, ItsCommandsPrintWhatItShowsAndItLeavesOutNoFunctionOrFlag) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << "it needs network namespaces";
  }
  const std::string script = source_path("test/programs/manual.sh");
  expect_success(
      {"/usr/bin/env", "unshare", "-rnp", "--kill-child", "--mount-proc", script, build_folder()});
}

}  // namespace
}  // namespace libzap::test
