// scripts/run-tests, on a build folder whose zap-test is a script.
#include <fcntl.h>
#include <sys/file.h>

#include <fstream>

#include "test/harness/folder.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::Not;

// A test does what its name says.
constexpr const char* kProgram = R"bash(#!/bin/bash
entry() { printf '{"name": "%s", "file": "../../test/%s"}' "$1" "$2"; }
if [[ $1 == --gtest_list_tests ]]; then
  echo "{\"testsuites\": [{\"name\": \"A\", \"testsuite\": [$(entry Passes good/a.cpp),
    $(entry Skips good/a.cpp), $(entry NeedsRdma good/a.cpp), $(entry Fails bad/fails.cpp),
    $(entry Crashes bad/crashes.cpp), $(entry Follows bad/crashes.cpp),
    $(entry Leaks bad/leaks.cpp), $(entry Quits bad/quits.cpp)]}]}" >"${2#*json:}"
  exit
fi
IFS=:
for test in ${1#*=}; do
  echo "[ RUN      ] $test"
  case $test in
    A.Skips | A.NeedsRdma) echo "[  SKIPPED ] $test (0 ms)" ;;
    A.Fails) printf 'the reason\n[  FAILED  ] %s, where GetParam() = 1 (0 ms)\n' $test; exit 1 ;;
    A.Crashes) echo 'last words'; kill -KILL $$ ;;
    A.Leaks) printf '[       OK ] %s (0 ms)\n64 bytes leaked\n' $test; exit 23 ;;
    A.Quits) exit 0 ;;
    *) echo "[       OK ] $test (0 ms)" ;;
  esac
done
)bash";

class Runner : public testing::Test {
 protected:
  Runner() {
    std::ofstream(build_.path() + "/zap-test") << kProgram;
    std::filesystem::permissions(build_.path() + "/zap-test", std::filesystem::perms::owner_all);
  }

  [[nodiscard]] const Folder& build() const { return build_; }

  // All that it prints.
  std::string run(std::vector<std::string> words, int status) {
    words.insert(words.begin(), {source_path("scripts/run-tests"), "--build", build_.path()});
    Process runner(words);
    EXPECT_EQ(runner.wait(), status) << runner.out() << runner.err();
    return runner.out() + runner.err();
  }

 private:
  Folder build_;
};

TEST_F(Runner, AFilterIsAnAreaAFileOrANameAndOneThatMatchesNothingIsRefused) {
  EXPECT_EQ(run({"--list", "good", "--except", "rdma"}, 0), "A.Passes\nA.Skips\n");
  EXPECT_EQ(run({"--list", "test/bad/crashes.cpp", "*.Lea*"}, 0),
            "A.Crashes\nA.Follows\nA.Leaks\n");
  EXPECT_THAT(run({"good", "god"}, 2), HasSubstr("no test matches 'god'. Give an area (bad, good"));
  EXPECT_THAT(run({"good", "--except", "A.*"}, 2), HasSubstr("leaves no test"));
}

TEST_F(Runner, ASkippedTestPassesUnlessItsDeviceIsRequired) {
  EXPECT_THAT(run({"good"}, 0), EndsWith("\n1 passed, 0 failed, 2 skipped\n"));
  EXPECT_THAT(run({"good", "--require-rdma"}, 1), HasSubstr("1 RDMA tests were skipped"));
}

TEST_F(Runner, ItWaitsForAnotherRunOrABuildInItsFolder) {
  Fd lock(open((build().path() + "/.lock").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  Process runner({source_path("scripts/run-tests"), "--build", build().path(), "A.Passes"});
  runner.await("Waiting for another build or test run");
  EXPECT_FALSE(runner.exited());
  lock = {};
  EXPECT_EQ(runner.wait(), 0) << runner.err();
}

TEST_F(Runner, EveryWayToGoWrongIsAFailureAndShowsWhatWasSaid) {
  EXPECT_THAT(run({"A.Fails", "A.Passes"}, 1),
              AllOf(HasSubstr("FAILED: A.Fails"), HasSubstr("the reason"),
                    Not(HasSubstr("A.Passes")), EndsWith("\n1 passed, 1 failed, 0 skipped\n")));
  EXPECT_THAT(run({"bad/crashes.cpp"}, 1),
              AllOf(HasSubstr("last words"), HasSubstr("killed by signal 9"),
                    HasSubstr("It did not run"), EndsWith("\n0 passed, 2 failed, 0 skipped\n")));
  EXPECT_THAT(run({"A.Leaks"}, 1), AllOf(HasSubstr("64 bytes leaked"), HasSubstr("status 23")));
  EXPECT_THAT(run({"A.Quits"}, 1), HasSubstr("ended too soon"));
}

}  // namespace
}  // namespace libzap::test
