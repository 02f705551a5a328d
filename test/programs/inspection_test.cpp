#include <fstream>
#include <nlohmann/json.hpp>

#include "test/harness/folder.hpp"
#include "test/harness/peer.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

TEST(Info, ItListsEachPluginAndWhyOneDidNotLoad) {
  const Folder folder;
  std::ofstream(folder.path() + "/zap_broken.so") << "not a library";
  const Setting path("ZAP_LIBPATH", folder.path());
  const auto plugins =
      nlohmann::json::parse(expect_success({"zapctl", "info", "--json"}))["plugins"];
  EXPECT_THAT(plugins.front()["error"].get<std::string>(),
              HasSubstr("zap_broken.so: file too short"));
  EXPECT_EQ(plugins.back()["name"], "tls");
  EXPECT_EQ(plugins.back()["capabilities"], "isolation,encryption,identity,atomics,write-ack");
  EXPECT_EQ(plugins.back()["max_message"], 1048536);
  EXPECT_THAT(expect_success({"zapctl", "info"}),
              testing::ContainsRegex("sock +1048536 +isolation,atomics,write-ack +/"));

  Process doctor({"zapctl", "doctor"});
  EXPECT_EQ(doctor.wait(), 1);
  EXPECT_THAT(doctor.out(), HasSubstr("Fault: cannot load transport 'broken'"));
}

TEST(Doctor, ItTriesAServerAndSaysWhatItFound) {
  Process server({"zapd", "-x", "sock:127.0.0.1:0"});
  const std::string open = server.await("listening on ");
  EXPECT_EQ(expect_success({"zapctl", "doctor", "-x", open}),
            "OK: " + open + " connects, and moves data\nNo fault found.\n");

  const std::string closed = Listener("sock:127.0.0.1:0").address();
  Process doctor({"zapctl", "doctor", "-x", open, "-x", closed, "--json"});
  EXPECT_EQ(doctor.wait(), 1);
  const auto faults = nlohmann::json::parse(doctor.out())["faults"];
  ASSERT_EQ(faults.size(), 1U);
  EXPECT_EQ(faults[0]["cause"], "cannot connect to " + closed + ": Connection refused");
  expect_failure({"zapctl", "doctor", "-x", "pigeon:localhost:1"}, 2, "unknown transport");
}

}  // namespace
}  // namespace libzap::test
