// scripts/check-includes, on a made-up tree.
#include <filesystem>
#include <fstream>

#include "test/harness/folder.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

TEST(Includes, OnlyThoseThatPointDownPass) {
  const Folder tree;
  const std::vector<std::string> check{source_path("scripts/check-includes"), tree.path()};
  const auto put = [&](const std::filesystem::path& file, const std::string& included) {
    std::filesystem::create_directories(tree.path() / file.parent_path());
    std::ofstream(tree.path() / file) << "#include \"" << included << "\"\n";
  };
  put("daemon/service/a.cpp", "support/fd.hpp");
  expect_success(check);

  put("support/b.hpp", "libzap/rpc/wire.hpp");
  put("daemon/new/c.cpp", "support/fd.hpp");
  Process refused(check);
  EXPECT_EQ(refused.wait(), 1);
  EXPECT_THAT(refused.err(), HasSubstr("support/b.hpp:1: support may not include from libzap/rpc"));
  EXPECT_THAT(refused.err(), HasSubstr("the folder daemon/new is in no layer"));
}

}  // namespace
}  // namespace libzap::test
