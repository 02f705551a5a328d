// Reloads, limits, logs, metrics and readiness.
#include <fmt/ranges.h>
#include <sys/un.h>

#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

TEST(Operation, AReloadAddsRegionsAndABadOneChangesNothing) {
  const std::string base = "metrics: 127.0.0.1:0\nlimits: {memory: 4M}\nregions:\n";
  Daemon daemon(kOnSock, base + "- {name: a, size: 1M}");
  const auto names = [&] { return expect_success(daemon.ctl({"ls", "--names"})); };
  expect_failure(daemon.ctl({"rm", "a"}), 1, "the configuration declares it");

  daemon.reload(base + "- {name: b, size: 1M}\n- {name: c, sise: 1}\nauth:",
                "kept the old configuration: " + daemon.path("zapd.yaml") + ":5: unknown key");
  daemon.reload(base + "- {name: b, size: 1M}\n- {name: c, size: 2M}\nauth:", "memory limit");
  EXPECT_EQ(names(), "a\ndefault\n");
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr("\nzapd_last_reload_successful 0\n"));
  EXPECT_THAT(daemon.ask({"status"})["faults"].dump(), HasSubstr("memory limit"));

  daemon.reload(base + "- {name: b, size: 2M}\nio: {threads: 3}",
                "only part of the configuration: the change to 'io' takes a restart");
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr("\nzapd_last_reload_successful 0\n"));
  EXPECT_EQ(names(), "a\nb\ndefault\n");
  expect_success(daemon.ctl({"rm", "a"}));
  daemon.reload(base + "- {name: b, size: 1}", "'b' keeps its size");
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr("\nzapd_reload_failures_total 4\n"));
  daemon.reload(base + "- {name: b, size: 2M}");
  EXPECT_THAT(daemon.get("/metrics"), HasSubstr("\nzapd_last_reload_successful 1\n"));
  EXPECT_THAT(daemon.get("/healthz"), testing::EndsWith("\r\n\r\nok\n"));
  EXPECT_THAT(daemon.get("/other"), HasSubstr(" 404 "));
}

TEST(Operation, EachLimitIsNamedAndGivesWayWhenThereIsRoomAgain) {
  Daemon daemon(kOnSock, "limits: {memory: 3M, regions: 3, connections: 1}");
  auto client = std::make_optional(daemon.client());
  client->create("a", 2 * kMiB - 1);
  expect_error([&] { client->create("b", 2); }, ZAP_ERR_RESOURCE, "memory limit of 3 MiB");
  expect_error([&] { client->create("b", UINT64_MAX); }, ZAP_ERR_RESOURCE, "memory limit");
  client->create("b", 1);
  client->remove("a");
  client->create("c", 1);
  expect_error([&] { client->create("d", 1); }, ZAP_ERR_RESOURCE, "limit of 3 regions");
  expect_failure(daemon.ctl({"ls"}), 3, "limit of 1 connections");

  daemon.reload("limits: {memory: 1000000000G, connections: 2}");
  expect_error([&] { client->create("d", std::uint64_t{1} << 50); }, ZAP_ERR_RESOURCE, "available");
  EXPECT_EQ(daemon.ask({"status"})["memory"], kMiB + 2);
}

TEST(Operation, AMalformedCallIsRefusedAndTheDaemonServesOn) {
  using region::Method;
  Daemon daemon(kOnSock, "auth: open");
  RawClient client(daemon.address());
  client.log_in(daemon, "");
  const std::string order = encode(region::Spec{"r", 1, 0, {{"a"}, {"b"}}});
  for (std::size_t length = 0; length < order.size(); ++length) {
    expect_error([&] { client.call(Method::kCreate, order.substr(0, length)); }, ZAP_ERR_TRANSPORT,
                 "ends in the middle");
  }
  const auto create = [&](const region::Spec& wrong) {
    client.call(Method::kCreate, encode(wrong));
  };
  expect_error([&] { create({"a\n", 1, 0, {}}); }, ZAP_ERR_PARAMETER, "control character");
  expect_error([&] { create({"r", 0, 0, {}}); }, ZAP_ERR_PARAMETER, "at least 1 byte");
  expect_error([&] { create({"r", 1, 1U << 20, {}}); }, ZAP_ERR_NOT_SUPPORTED, "flags");
  expect_error([&] { create({"r", 1, 1, {}}); }, ZAP_ERR_REMOTE_OPERATION, "no state_dir");
  EXPECT_THAT(([&] { create({noise(kMiB), 1, 0, {}}); }),
              testing::ThrowsMessage<Error>(HasSubstr("at most 65536 bytes")));
  client.call(Method::kCreate, order);
  daemon.stop();
}

TEST(Operation, RepeatedMessagesAreLimitedAndLevelsChooseTheRest) {
  Daemon daemon(kOnSock, "auth:");
  const auto knock = [&] {
    const std::size_t before = daemon.process().err().size();
    for (int count = 0; count < 40; ++count) {
      EXPECT_THROW(std::ignore = daemon.client(), Error);
    }
    return daemon.process().err().substr(before);
  };
  const std::string limited = knock();
  EXPECT_THAT(limited, HasSubstr("more like this are left out"));
  EXPECT_LT(std::ranges::count(limited, '\n'), 40);
  daemon.reload("auth:\nlog_level: debug");
  EXPECT_GE(std::ranges::count(knock(), '\n'), 80);
  daemon.reload("auth:\nlog_level: error");
  EXPECT_THAT(knock(), Not(HasSubstr("denied")));
}

// In a network namespace, with the client in another.
TEST(Operation, AnOpenDaemonWarnsBeyondLoopbackAndStrangersMakeRegionsOnlyOnItsHost) {
  if (!can_make_hosts()) {
    GTEST_SKIP() << "it needs network namespaces";
  }
  Process script(on_two_hosts("service/two_hosts.sh"));
  EXPECT_EQ(script.wait(), 0) << script.err();
  EXPECT_EQ(script.out(), "near create 0\nfar create 4\nfar rm 4\nfar write 0\n");
  EXPECT_THAT(script.err(), HasSubstr("anyone who can connect may read and write"));
  EXPECT_THAT(Daemon(kOnSock + kOnShm).process().err(), Not(HasSubstr("Warning")));
}

TEST(Operation, WithoutAuthItWarnsOfAListenerThatMayStartLater) {
  Process server({"zapd", "-x", kOnSock[0], "-x", "rdma:*:0"});
  EXPECT_THAT(server.await("there is no auth"), HasSubstr("anyone who can connect"));
}

TEST(Operation, StatusHasTheKeysOfItsManPage) {
  const Daemon daemon(kOnSock);
  const std::string page = slurp(source_path("man/zapctl.1"));
  const json status = daemon.ask({"status"});
  Words keys;
  for (const json& object :
       {status, status["rates"], status["listeners"][0], status["clients"][0]}) {
    for (const auto& [key, value] : object.items()) {
      keys.push_back(key);
      EXPECT_THAT(page, HasSubstr(key.substr(0, key.rfind("_limit"))));
    }
  }
  EXPECT_EQ(
      fmt::format("{}", fmt::join(keys, " ")),
      "auth clients connections connections_limit faults identities listeners memory "
      "memory_limit producers rails rates regions regions_in_use regions_limit restarts spaces "
      "uptime_s version "
      "arrivals_per_s calls_per_s denials_per_s pulls_per_s address cause up address "
      "connected_s identity plain read_bytes regions written_bytes");
}

TEST(Operation, AServiceManagerHearsOfReadinessReloadsAndTheStop) {
  const Folder folder;
  sockaddr_un address{AF_UNIX, {}};
  (folder.path() + "/notify").copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd inbox(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ASSERT_EQ(bind(inbox.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  const Setting variable("NOTIFY_SOCKET", address.sun_path);
  Daemon daemon(kOnShm);
  daemon.reload("");
  daemon.stop();
  for (const std::string expected : {"READY=1", "RELOADING=1", "READY=1", "STOPPING=1"}) {
    std::array<char, 64> message{};
    recv(inbox.get(), message.data(), message.size() - 1, MSG_DONTWAIT);
    EXPECT_EQ(message.data(), expected);
  }
}

}  // namespace
}  // namespace libzap::test
