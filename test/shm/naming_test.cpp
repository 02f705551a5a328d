// Socket files and ports, and processes that die.
#include <pwd.h>

#include <csignal>
#include <fstream>
#include <set>

#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

// What this process holds, and what a shared-memory transport could leave on the host.
auto belongings() {
  std::multiset<std::string> all;
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (const std::string target = fs::read_symlink(entry, closed);
        target.starts_with("/memfd:") || target.starts_with("socket:")) {
      all.insert(target);
    }
  }
  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    if (line.find("memfd:zap") != std::string::npos) {
      all.insert(line);
    }
  }
  for (const auto& entry : fs::directory_iterator("/dev/shm")) {
    all.insert(entry.path().filename().string().starts_with("zap") ? entry.path() : "");
  }
  all.erase("");
  return all;
}

TEST(Shm, AHundredKillsAndRestartsOnOneNameLeaveNothingBehind) {
  const Folder folder;
  const Setting temporary("TMPDIR", folder.path());
  const Setting patient("ZAP_PEER_TIMEOUT", "24h");  // so no deadline can be what tells of a death
  const Memory ours(noise(4096));
  const std::array names{"shm:" + folder.path() + "/socket", Listener("shm:127.0.0.1:0").address()};
  const auto before = belongings();
  for (int round = 0; round <= 100; ++round) {
    Process server({"zapd", "-x", names[0], "-x", names[1]});
    server.await("listening on " + names[1]);
    Peer client("shm");
    must(client.connect(names.at(round % 2)));
    must(Remote{client.ep(), client.skip_to(ZAP_EVENT_RENDEZVOUS).map}.write(ours));
    EXPECT_EQ(client.next().status, ZAP_ERR_OK);
    server.signal(round < 100 ? SIGKILL : SIGTERM);
    client.next(ZAP_EVENT_DISCONNECTED);
    server.wait();
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), round < 100 ? 1 : 0);
  }
  wait_for([&] { return std::ranges::includes(before, belongings()); }, "all to be let go");
}

TEST(Shm, APathIsNeverTakenFromALiveServerOrAnotherFile) {
  const Folder folder;
  Listener live("shm:" + folder.path() + "/live");
  expect_failure({"zapd", "-x", live.address()}, 1, "Address already in use");
  const Pair still_there(live);

  std::ofstream(folder.path() + "/file") << "precious";
  expect_failure({"zapd", "-x", "shm:" + folder.path() + "/file"}, 1, "other than a socket");
  EXPECT_EQ(fs::file_size(folder.path() + "/file"), 8U);
  expect_failure({"zapd", "-x", "shm:" + folder.path() + "/no/socket"}, 1, "folder does not exist");
  expect_failure({"zapd", "-m", "reader", "-x", "shm:" + folder.path() + "/none"}, 3,
                 "is a server listening");
}

TEST(Shm, AListenerRemovesOnlyItsOwnFile) {
  const Folder folder;
  const std::string path = folder.path() + "/socket";
  auto first = std::make_unique<Listener>("shm:" + path);
  fs::remove(path);
  const Listener second("shm:" + path + ",mode=604");
  first.reset();
  EXPECT_EQ(fs::status(path).permissions(), fs::perms{0604});
  expect_failure({"zapd", "-x", "shm:" + path + "2,mode=rw"}, 2, "'mode=rw' must be octal");
  expect_failure({"zapd", "-x", "shm:*:0,mode=600"}, 2, "for a listener on a path");
}

TEST(Shm, AnotherHostsAddressIsRefused) {
  expect_failure({"zapd", "-x", "shm:203.0.113.1:0"}, 1, "shm reaches only this host");
}

TEST(Shm, APeersIdentityIsItsUser) {
  Listener listener("shm:localhost:0");
  const passwd* user = getpwuid(geteuid());  // NOLINT(concurrency-mt-unsafe): only here.
  EXPECT_EQ(zap_ep_peer_identity(Pair(listener).passive->ep()),
            "user:" + (user != nullptr ? user->pw_name : std::to_string(geteuid())));
}

TEST(Shm, ItWorksBetweenSeparatePidIpcAndNetworkNamespaces) {
  const Folder folder;
  const std::string address = "shm:" + folder.path() + "/socket";
  const auto contained = [](const std::string& command) {
    return std::vector<std::string>{
        "/bin/sh", "-c",
        std::string("exec unshare --pid --ipc --net --mount-proc --kill-child ") +
            (geteuid() == 0 ? "" : "--map-root-user ") + command};
  };
  if (Process trial(contained("true")); trial.wait() != 0) {
    GTEST_SKIP() << "this user cannot make namespaces: " << trial.err();
  }
  Process server(contained(program_path("zapd") + " -x " + address));
  server.await("listening on ");
  expect_success(contained(program_path("zapd") + " -m writer -x " + address));
  expect_success({"zapd", "-m", "reader", "-x", address});
}

}  // namespace
}  // namespace libzap::test
