// What people expect of a command line.
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

std::string on_terminal(Words command) {
  std::string line = program_path(command.front());
  for (const std::string& word : std::span(command).subspan(1)) {
    line += " '" + word + "'";
  }
  return expect_success({"/usr/bin/env", "script", "-qec", line, "/dev/null"});
}

TEST(Conveniences, HelpDescribesTheCommandsAndAMistypedOneGetsASuggestion) {
  EXPECT_EQ(expect_success({"zapctl", "help"}), expect_success({"zapctl", "--help"}));
  expect_failure({"zapctl", "-x", kOnSock[0], "ls"}, 2, "put the command before '-x'");
  EXPECT_EQ(expect_success({"zapctl", "help", "grant"}),
            expect_success({"zapctl", "grant", "--help"}));
  expect_failure({"zapctl", "stauts"}, 2, "did you mean 'status'?");
  expect_failure({"zapctl", "list", "--json"}, 2, "did you mean 'ls'?");
  expect_failure({"zapctl", "help", "renam"}, 2, "did you mean 'rename'?");
  expect_failure({"zapctl", "frobnicate"}, 2, "is not a command; see zapctl help");
}

TEST(Conveniences, ATerminalGetsTextAsTextAndAnythingElseAsHex) {
  const Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  const Region region = client.open("default");
  write_text(region, 0, "naïve\ttext");
  EXPECT_EQ(on_terminal(daemon.ctl({"read", "default"})), "naïve\ttext\r\n");
  EXPECT_THAT(on_terminal(daemon.ctl({"read", "default", "--hex"})), HasSubstr("6e 61 c3 af"));
  for (const char* rest : {"\x1b[2J", "\xff", "\rhidden"}) {
    write_text(region, 11, rest);
    EXPECT_THAT(on_terminal(daemon.ctl({"read", "default"})), HasSubstr("6e 61 c3 af")) << rest;
  }
  write_text(region, 11, std::string(10, '\0') + "after zeros");
  EXPECT_THAT(on_terminal(daemon.ctl({"read", "default"})), HasSubstr("6e 61 c3 af"));
}

TEST(Conveniences, ThisUsersDaemonIsFoundWithoutAnAddressUnlessThereAreSeveral) {
  const Folder home;
  const Setting variable("XDG_CONFIG_HOME", home.path());
  Daemon first({"sock:127.0.0.1:0", "shm:localhost:0"}, "regions: {name: first, size: 1}");
  EXPECT_EQ(expect_success({"zapctl", "ls", "--names"}), "default\nfirst\n");
  first.restart_in_place();
  const Daemon second(kOnSock, "regions: {name: second, size: 1}");
  expect_failure({"zapctl", "ls"}, 2, "-x " + first.address(1));
  first.stop(SIGKILL);
  EXPECT_EQ(expect_success({"zapctl", "ls", "--names"}), "default\nsecond\n");
}

TEST(Conveniences, PublishTakesSeveralFilesAndWaitsForItsDaemon) {
  Daemon daemon(kOnSock);
  daemon.stop();
  const std::string one = daemon.put("one", "1");
  Process publisher(
      daemon.ctl({"publish", "a", one, "b", daemon.put("two", "2"), "--every", "50ms"}));
  publisher.await("waiting for the daemon");
  daemon.start();
  const RegionClient client = daemon.client();
  await_state(client, "a", "1");
  await_state(client, "b", "2");
  daemon.put("two", "22");
  await_state(client, "b", "22");
  expect_failure(daemon.ctl({"publish", "c", one, one}), 2, "give pairs of a region and a file");
  expect_failure(daemon.ctl({"publish", "c", one, "c", one}), 2, "'c' is repeated");
}

TEST(Conveniences, OnlyTheFirstCallWaitsForADaemonThatIsGone) {
  Daemon daemon(kOnSock);
  const RegionClient client = daemon.client("", 3s);
  const Region region = client.open("default");
  daemon.stop();
  expect_error([&] { std::ignore = client.list(); }, ZAP_ERR_CONNECT, "refused");
  for (int call = 0; call < 1000; ++call) {  // which would take 50 minutes
    expect_error([&] { read_text(region, 0, 1); }, ZAP_ERR_CONNECT, "refused");
  }
  daemon.start();
  EXPECT_EQ(client.list().size(), 1U);
}

}  // namespace
}  // namespace libzap::test
