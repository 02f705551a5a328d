// The parts of scripts/compare.
#include <fstream>
#include <nlohmann/json.hpp>

#include "test/harness/folder.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

// The ratio of the medians would be 3. The limit is faster than either peer, but is no reference.
TEST(Compare, ARatioIsTheMedianOfEachRoundsToTheBestPeer) {
  const Folder folder;
  std::ofstream samples(folder.path() + "/samples");
  samples << "row\twork\tslow|fast\t2.5\t0\n";
  for (const auto& [name, rates] :
       std::map<std::string, std::vector<int>>{{"busy", {2000, 9000, 6000}},
                                               {"fast", {1000, 2000, 4000}},
                                               {"slow", {900, 900, 9000}},
                                               {"limit", {8000, 8000, 8000}}}) {
    for (std::size_t round = 0; round < rates.size(); ++round) {
      samples << "rate\twork\t" << name << '\t' << round << '\t' << rates[round] << "\t1\n";
    }
  }
  samples << "figure\tsize\t10\nfigure\tsize\t9\ncounts\twrites\t100\t128\t2\t4\t50\t3\n"
          << "row\tplain\tpeer\t1\t0\nrate\tplain\tpeer\t1\t10\nrate\tplain\tdefault\t1\t30\n"
          << std::flush;
  const std::string report =
      expect_success({"/usr/bin/env", "PYTHONPATH=" + source_path("scripts"), "python3", "-m",
                      "comparing.report", folder.path() + "/samples"});
  EXPECT_THAT(report, HasSubstr("| work | 6.00 k/s (2.00 to 9.00) | fast 2.00 k/s (1.00 to 4.00)"));
  EXPECT_THAT(report, HasSubstr("| 2.5 x fast | 2.00 (1.50 to 4.50), **missed** |"));
  EXPECT_THAT(report, HasSubstr("| size | 9.50 (9.00 to 10.0) |"));
  EXPECT_THAT(report, HasSubstr("| writes | 64.0 | 0.040 | 0.50 | 3 |"));
  EXPECT_THAT(report, HasSubstr("| 1 x peer | 3.00 (3.00 to 3.00) |\n"));
}

TEST(Compare, ItsOwnProgramsDoTheirWork) {
  for (const std::string op : {"read", "write"}) {
    const auto result =
        nlohmann::json::parse(expect_success({"plain-zap", op, "20K", "3", "2", "50ms"}));
    EXPECT_GT(result["ops_per_s"], 0);
    EXPECT_GT(result["cpu_us_per_op"], 0);
  }
  for (const std::string size : {"64", "1M"}) {
    EXPECT_GT(std::stod(expect_success({"bare-tcp", size, "2", "50ms"})), 0);
  }
  expect_failure({"plain-zap", "juggle"}, 1, "the arguments are");
}

}  // namespace
}  // namespace libzap::test
