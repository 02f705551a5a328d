// Runs each of the Python package's files of tests.
#include <filesystem>

#include "test/harness/peer.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

std::vector<std::string> python_files() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("test/python"))) {
    if (entry.path().string().ends_with("_test.py")) {
      names.push_back(entry.path().stem());
    }
  }
  std::ranges::sort(names);
  return names;
}

class Python : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Pytest, Python, testing::ValuesIn(python_files()),
                         [](const auto& each) { return each.param; });

TEST_P(Python, ItsTestsPass) {
  const std::string site = build_folder() + "/site";
  if (!std::filesystem::exists(site + "/python")) {
    GTEST_SKIP() << "the Python package is not built";
  }
  Process pytest({"/usr/bin/env", "PYTHONPATH=" + site, "PYTHONDONTWRITEBYTECODE=1",
                  site + "/python", "-m", "pytest", "-p", "no:cacheprovider", "--quiet",
                  source_path("test/python/" + GetParam() + ".py")});
  wait_for([&] { return pytest.exited(); }, "pytest", 5 * kPatience);
  EXPECT_EQ(pytest.wait(), 0) << pytest.out() << pytest.err();
}

}  // namespace
}  // namespace libzap::test
