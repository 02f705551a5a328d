// Who gets in where there is no auth section.
#include <sys/prctl.h>

#include <list>

#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

Words with_keys_in(const std::string& folder, const Words& command) {
  return in_shell("XDG_CONFIG_HOME=" + folder + " exec \"$@\"", command);
}

Words as_stranger(const Words& command) { return with_keys_in("/nonexistent", command); }

// On shm, this process's user needs no key.
class Strangers : public Programs {};
INSTANTIATE_TEST_SUITE_P(On, Strangers, testing::Values("sock", "tls", "rdma"),
                         [](const auto& each) { return each.param; });

TEST_P(Strangers, TheyReachOnlyTheDefaultRegionAndAreToldHowToGetIn) {
  const Daemon daemon({any_port()}, "regions: {name: v, size: 10, versioned: true}");
  const std::string file = daemon.put("file", "text");
  expect_success(daemon.ctl({"create", "r", "--size", "10"}));
  for (const Words& words : {Words{"read", "r"},
                             {"write", "r", file},
                             {"rm", "r"},
                             {"stat", "absent"},
                             {"create", "new", "--size", "1"},
                             {"publish", "new", file},
                             {"watch", "v"}}) {
    expect_failure(as_stranger(daemon.ctl(words)), 4, "this client has none; copy that file");
  }
  EXPECT_EQ(expect_success(as_stranger(daemon.ctl({"ls", "--names"}))), "default\n");
  expect_success(as_stranger(daemon.ctl({"write", "default", file})));
  expect_success(as_stranger({"zapd", "-m", "writer", "-x", daemon.address()}));

  const Folder other;
  const std::string key = other.path() + "/zap/key";
  fs::create_directory(other.path() + "/zap");
  expect_success({"zapctl", "keygen", key});
  expect_failure(with_keys_in(other.path(), daemon.ctl({"rm", "r"})), 4, "has another key");
  fs::copy(variable("XDG_CONFIG_HOME") + "/zap/key", key, fs::copy_options::overwrite_existing);
  expect_success(as_stranger(daemon.ctl({"stat", "r", "--identity", "owner", "--key-file", key})));
  expect_success(with_keys_in(other.path(), daemon.ctl({"rm", "r"})));
}

TEST_P(Strangers, TheBenchmarksServerTakesThemOnlyIfItIsOpen) {
  for (const bool open : {false, true}) {
    Process server(Words{"zapctl", "bench", "--listen", "-x", any_port()} +
                   Words(open ? 1 : 0, "--open"));
    const std::string address = server.await("listening on ");
    for (const char* op : {"read", "rpc"}) {
      const Words bench =
          as_stranger({"zapctl", "bench", "-x", address, "--op", op, "--count", "1"});
      if (open) {
        expect_success(bench);
      } else {
        expect_failure(bench, 4, "or start it with --open");
      }
    }
  }
}

TEST(Owner, OnShmTheDaemonsUserNeedsNoKeyAndAnotherUserDoes) {
  const Folder folder;
  for (const std::string& place : {kOnShm[0], "shm:" + folder.path() + "/socket"}) {
    Process server({"zapctl", "bench", "--listen", "-x", place});
    for (const char* op : {"read", "rpc"}) {
      expect_success(as_stranger(
          {"zapctl", "bench", "-x", server.await("listening on "), "--op", op, "--count", "1"}));
    }
  }
  const Daemon daemon(kOnShm);
  expect_success(as_stranger(daemon.ctl({"create", "r", "--size", "1"})));
  if (geteuid() != 0) {
    GTEST_SKIP() << "only root can become another user";
  }
  ASSERT_EQ(seteuid(65534), 0);
  expect_error([&] { daemon.client().remove("r"); }, ZAP_ERR_REMOTE_PERMISSION, "copy that file");
  EXPECT_EQ(seteuid(0), 0);
  prctl(PR_SET_DUMPABLE, 1);
}

TEST(Owner, ServersThatStartAtOnceShareOneKeyWhichIsPrivate) {
  const Folder home;
  const auto at_home = [&](const Words& command) {
    return in_shell("unset XDG_CONFIG_HOME; umask 0; HOME=" + home.path() + " exec \"$@\"",
                    command);
  };
  expect_success(at_home({"zapd", "-x", kOnSock[0], "--check"}));
  EXPECT_TRUE(fs::is_empty(home.path()));
  std::list<Process> servers;
  while (servers.size() < 4) {
    servers.emplace_back(at_home({"zapd", "-x", kOnSock[0]}));
  }
  for (Process& server : servers) {
    expect_success(
        at_home({"zapctl", "create", "r", "--size", "1", "-x", server.await("listening on ")}));
  }
  const std::string folder = home.path() + "/.config/zap";
  EXPECT_EQ(fs::status(folder + "/key").permissions(), fs::perms{0600});
  for (Process& server : servers) {
    server.signal(SIGTERM);
    EXPECT_EQ(server.wait(), 0);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST(Owner, WhereTheKeyCannotBeStoredItSaysSoAndServesTheDefaultRegion) {
  Process server(with_keys_in("/proc/nowhere", {"zapd", "-x", kOnSock[0]}));
  const std::string address = server.await("listening on ");
  EXPECT_THAT(server.await("there is no automatic key"), HasSubstr("/proc/nowhere"));
  expect_success({"zapd", "-m", "writer", "-x", address});
  expect_success({"zapctl", "stat", "default", "-x", address});
  expect_failure({"zapctl", "create", "r", "--size", "1", "-x", address}, 4,
                 "could not store or load its key");
}

TEST(Owner, OpeningLetsStrangersInAndClosingOrANewKeyDropsThem) {
  const Folder keys;
  const Setting variable("XDG_CONFIG_HOME", keys.path());
  Daemon daemon(kOnSock, "auth: open");
  expect_success(as_stranger(daemon.ctl({"create", "r", "--size", "1"})));
  RawClient stranger(daemon.address());
  stranger.log_in(daemon, "");
  stranger.open("r", kReadWrite);
  daemon.reload("");
  wait_for([&] { return !stranger.is_connected(); }, "the drop");

  fs::copy(keys.path() + "/zap/key", daemon.path("owner.key"));
  const RegionClient former = daemon.client("owner");
  const Region region = former.open("r");
  fs::remove(keys.path() + "/zap/key");
  daemon.reload("");
  expect_error([&] { write_text(region, 0, "x"); }, ZAP_ERR_REMOTE_PERMISSION, "not the key");
  expect_success(daemon.ctl({"rm", "r"}));

  daemon.configure("auth: opne");
  expect_failure(daemon.command(), 2, "auth must be 'open'");
  daemon.configure("auth: {}");
  expect_failure(daemon.command() + Words{"--open"}, 2, "--open cannot be used");
}

TEST(Owner, TheAutomaticKeyOpensNothingWhereThereIsAnAuthSection) {
  const Daemon maker(kOnSock);
  const Daemon daemon(
      kOnSock, "auth: {admins: owner, keys: {owner: " + variable("XDG_CONFIG_HOME") + "/zap/key}}");
  expect_failure(daemon.ctl({"ls"}), 4, "anonymous has no rights");
}

TEST(Access, ACertificateWithSeveralCommonNamesIsItsLast) {
  const Certificates ours;
  const Daemon daemon({"tls:127.0.0.1:0" + ours.ca() + ours.of("server")},
                      "auth: {admins: '*', anonymous: true}");
  for (const auto& [subject, identity] :
       {std::pair("/DC=example/CN=Users/CN=alice", "alice"), {"/CN=Users+CN=bob", "anonymous"}}) {
    expect_success({"/bin/sh", "-c",
                    fmt::format("cd {} && openssl req -new -key client.key -subj {} | "
                                "openssl x509 -req -CA ca.pem -CAkey ca.key -out client.pem",
                                ours.file(""), subject)});
    const RegionClient client(daemon.address() + ours.ca() + ours.of("client"));
    wait_for([&] { return json::parse(client.status())["clients"].size() == 1; }, "one client");
    EXPECT_EQ(json::parse(client.status())["clients"][0]["identity"], identity);
  }
}

}  // namespace
}  // namespace libzap::test
