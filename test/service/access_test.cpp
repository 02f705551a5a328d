// Who gets in, what they can do, and how that is taken back.
#include <sys/prctl.h>
#include <sys/resource.h>

#include <thread>

#include "test/harness/forger.hpp"
#include "test/service/raw_client.hpp"

namespace libzap::test {
namespace {

using region::Method;

std::string rights(const std::string& writers, const std::string& more = "") {
  return "auth:\n  keys: {boss: boss.key, trainer: trainer.key, viewer: viewer.key}\n"
         "  admins: boss\n" +
         more + "regions: {name: default, size: 64K, read: viewer, write: [" + writers + "]}";
}

void expect_denied(const std::function<void()>& call) {
  expect_error(call, ZAP_ERR_REMOTE_PERMISSION, "access denied");
}

// A write that the owner refuses is only reported by a later operation, on some adapters.
void expect_cannot_write(const Remote& remote) {
  EXPECT_FALSE(RawClient::write(remote, Memory("forbidden")) == ZAP_ERR_OK &&
               RawClient::read(remote, Memory(1)) == ZAP_ERR_OK);
}

class AsNobody : Immovable {
 public:
  AsNobody() { EXPECT_EQ(seteuid(65534), 0); }
  ~AsNobody() {
    EXPECT_EQ(seteuid(0), 0);
    prctl(PR_SET_DUMPABLE, 1);
  }
};

TEST_P(Regions, NoKeyAWrongKeyAndAReplayGetNothing) {
  const Daemon daemon({any_port()}, rights("trainer"));
  expect_failure(daemon.ctl({"read", "default"}), 4, "access denied");
  expect_failure({"zapd", "-m", "reader", "-x", daemon.address()}, 4, "access denied");
  for (const char* name : {"trainer", "stranger"}) {
    expect_failure(daemon.ctl({"ls", "--identity", name, "--key-file", daemon.path("viewer.key")}),
                   4, fmt::format("that is not the key of '{}'", name));
  }

  const auto [hello, proof] = RawClient(daemon.address()).log_in(daemon, "trainer");
  RawClient replayer(daemon.address());
  expect_denied([&] { replayer.open("default", ZAP_ACCESS_READ); });
  replayer.call(Method::kHello, hello);
  expect_denied([&] { replayer.open("default", ZAP_ACCESS_READ); });
  expect_denied([&, &proof = proof] { replayer.call(Method::kProve, proof); });
  expect_denied([&] { replayer.log_in(daemon, "trainer"); });  // it has had its try
  expect_denied([&] { replayer.open("default", ZAP_ACCESS_READ); });
  for (const Method method : {Method::kList, Method::kStat, Method::kStatus, Method::kSync,
                              Method::kCreate, Method::kRemove}) {
    expect_denied([&] { replayer.call(method, encode(region::Target{"default"})); });
  }
  EXPECT_EQ(replayer.maps_received(), 0U);
}

TEST_P(Regions, AReaderCannotWriteEvenThroughTheRawInterface) {
  const Daemon daemon({any_port()}, rights("trainer"));
  const RegionClient trainer = daemon.client("trainer");
  const Region region = trainer.open("default");
  write_text(region, 0, "untouched");
  expect_failure(daemon.ctl({"write", "default", daemon.put("file", "x")}, "viewer"), 4,
                 "viewer may not write 'default'");
  expect_denied([&] { trainer.create("new", 1); });
  expect_denied([&] { trainer.remove("default"); });

  const Forger forger([](zap_notice& notice) { notice.map_access |= ZAP_ACCESS_WRITE; });
  for (const bool atomic : {false, true}) {
    RawClient viewer(daemon.address());
    viewer.log_in(daemon, "viewer");
    expect_denied([&] { viewer.open("default", kReadWrite); });
    const Remote remote = viewer.open("default", ZAP_ACCESS_READ);
    const Memory copy(9);
    EXPECT_EQ(RawClient::read(remote, copy), ZAP_ERR_OK);
    EXPECT_EQ(copy.view(), "untouched");
    if (atomic) {
      EXPECT_NE(RawClient::add_one(remote), ZAP_ERR_OK);
    } else {
      expect_cannot_write(remote);
    }
  }
  EXPECT_EQ(read_text(region, 0, 9), "untouched");
}

TEST(Access, AnotherUserWhoMayReadOverShmCannotWrite) {
  if (geteuid() != 0) {
    GTEST_SKIP() << "only root can become another user";
  }
  const Daemon daemon(kOnShm,
                      "auth: {admins: 'user:root'}\n"
                      "regions: {name: default, size: 4K, read: 'user:nob*'}");
  const RegionClient admin = daemon.client();
  write_text(admin.open("default"), 0, "untouched");
  {
    const AsNobody nobody;
    const RegionClient client = daemon.client();
    expect_denied([&] { std::ignore = client.open("default"); });
    const Region region = client.open("default", Access::kRead);
    std::byte* memory = region.map().data();
    EXPECT_EQ(*memory, std::byte{'u'});
    EXPECT_NE(mprotect(memory, 4096, PROT_READ | PROT_WRITE), 0);
    EXPECT_NE(madvise(memory, 4096, MADV_REMOVE), 0);

    const Forger forger([](zap_notice& notice) { notice.map_access |= ZAP_ACCESS_WRITE; });
    RawClient raw(daemon.address());
    raw.log_in(daemon, "");
    expect_cannot_write(raw.open("default", ZAP_ACCESS_READ));
  }
  EXPECT_EQ(read_text(admin.open("default"), 0, 9), "untouched");
}

TEST_P(Regions, AClientDroppedByAReloadChangesNothingAndTheOthersCarryOn) {
  Daemon daemon({any_port()}, rights("trainer"));
  const RegionClient boss = daemon.client("boss");
  const Region witness = boss.open("default");
  const RegionClient trainer = daemon.client("trainer");
  const Region handle = trainer.open("default");
  std::byte* mapping = GetParam() == "shm" ? handle.map().data() : nullptr;
  RawClient raw(daemon.address());
  raw.log_in(daemon, "trainer");
  const Remote old_key = raw.open("default", kReadWrite);
  write_text(handle, 0, "before it");

  daemon.reload(rights(""));
  expect_cannot_write(old_key);
  if (mapping != nullptr) {
    std::memset(mapping, 'x', 9);
  }
  wait_for([&] { return !raw.is_connected(); }, "the drop");
  expect_denied([&] { write_text(handle, 0, "forbidden"); });
  EXPECT_EQ(read_text(witness, 0, 9), "before it");

  daemon.reload(rights("trainer"));
  if (mapping != nullptr) {
    expect_error([&] { write_text(handle, 0, "x"); }, ZAP_ERR_FLUSH, "stores through its pointer");
  }
  write_text(handle, 0, "once more");
  EXPECT_EQ(read_text(witness, 0, 9), "once more");
}

TEST(Access, AMappingIsRevokedEvenIfItsClientHasLeftAndNoOtherWriteIsLost) {
  Daemon daemon(kOnShm + kOnSock, rights("trainer"));
  std::atomic<bool> enough = false;
  const auto count = [&](std::size_t via) {
    const RegionClient client(daemon.address(via), {{}, "boss", daemon.path("boss.key")});
    Region region = client.open("default");
    for (std::uint64_t done = 0; !enough; ++done) {
      ASSERT_EQ(region.fetch_add(8 + 8 * via, 1), done);
      write_text(region, 100 + 8 * via, noise(8, done));
      ASSERT_EQ(read_text(region, 100 + 8 * via, 8), noise(8, done));
    }
  };
  const std::jthread over_shm(count, 0);
  const std::jthread over_sock(count, 1);
  for (int round = 0; round < 10; ++round) {
    auto client = std::make_optional(daemon.client("trainer"));
    const Region region = client->open("default");
    std::byte* mapping = region.map().data();
    client.reset();
    std::filesystem::remove(daemon.path("trainer.key"));  // a new one is made
    daemon.reload(rights("trainer"), "moving 'default'");
    *mapping = std::byte{'x'};
    EXPECT_EQ(read_text(daemon.client("viewer").open("default", Access::kRead), 0, 1)[0], 0);
  }
  enough = true;
}

TEST(Access, AMoveThatFailsIsNoSuccessfulReload) {
  const std::string metrics = "metrics: 127.0.0.1:0\n";
  Daemon daemon(kOnShm, rights("trainer", metrics));
  std::ignore = daemon.client("trainer").open("default");
  const rlimit tiny{4096, RLIM_INFINITY};  // which counts shared memory as a file
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &tiny, nullptr), 0);
  daemon.reload(rights("", metrics), "applied only part");
  EXPECT_THAT(daemon.get("/healthz"), HasSubstr("may still have 'default' mapped"));
  daemon.reload(rights("trainer", metrics));
  EXPECT_THAT(daemon.get("/healthz"), HasSubstr(" 200 "));
}

TEST(Access, ARightIsTakenBackEvenWhenRegionsHaveAllTheirDescriptors) {
  Daemon daemon(kOnShm, rights("trainer"));
  const RegionClient boss = daemon.client("boss");
  std::ignore = daemon.client("trainer").open("default");
  const rlimit few{128, 128};
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_NOFILE, &few, nullptr), 0);
  const auto fill = [&] {
    for (rlim_t count = 0; count < few.rlim_cur; ++count) {
      boss.create(std::to_string(count), kNotSmall);
    }
  };
  expect_error(fill, ZAP_ERR_RESOURCE, "regions have their");
  daemon.reload(rights(""));
  EXPECT_THAT(daemon.process().err(), HasSubstr("moving"));
}

TEST(Access, NoReloadOpensTheDaemonUpOrBringsBackARightThatADeclarationTook) {
  const std::string base = "state_dir: state\nauth: {keys: {a: a.key, b: b.key}, admins: a}\n";
  Daemon daemon(kOnSock, base);
  daemon.client("a").create("r", 2, {true, {}, {"b"}});
  daemon.reload("", "removing that takes a restart");
  daemon.reload(base + "regions: {name: r, size: 1, persist: true}", "cannot shrink");
  expect_success(daemon.ctl({"stat", "r"}, "b"));
  daemon.reload(base + "regions: {name: r, size: 2, persist: true}");
  daemon.reload(base);
  daemon.stop();
  daemon.start();
  expect_failure(daemon.ctl({"stat", "r"}, "b"), 4, "b may not read 'r'");
}

TEST(Access, AReloadThatTakesNothingAwayDropsAndMovesNothing) {
  Daemon daemon(kOnShm, rights("trainer"));
  RawClient raw(daemon.address());
  raw.log_in(daemon, "trainer");
  const Remote remote = raw.open("default", kReadWrite);
  daemon.reload(rights("'train*', viewer"));
  EXPECT_EQ(RawClient::write(remote, Memory("still")), ZAP_ERR_OK);
  EXPECT_THAT(daemon.process().err(), Not(HasSubstr("moving")));
}

TEST(Access, AnonymousClientsGetOnlyWhatNamesThem) {
  const std::string regions =
      "regions:\n- {name: default, size: 4K, read: anonymous}\n"
      "- {name: private, size: 1, write: 'a*'}\n- {name: public, size: 1, write: '*'}";
  Daemon daemon(kOnSock, "auth: {anonymous: true}\n" + regions);
  EXPECT_EQ(expect_success(daemon.ctl({"ls", "--names"})), "default\npublic\n");
  expect_failure(daemon.ctl({"stat", "private"}), 4, "anonymous may not read");
  expect_failure({"zapd", "-m", "writer", "-x", daemon.address()}, 4, "right to write");
  expect_failure({"zapd", "-m", "reader", "-x", daemon.address()}, 1, "all zeros");

  Peer plain("sock");
  must(plain.connect(daemon.address()));
  plain.skip_to(ZAP_EVENT_RENDEZVOUS);
  daemon.reload("auth:\n" + regions);
  plain.next(ZAP_EVENT_DISCONNECTED);
  expect_failure(daemon.ctl({"ls"}), 4, "access denied");
}

TEST(Access, ACreatorGrantsRightsAndOnlyAnAdminSeesOtherClients) {
  const Daemon daemon(kOnSock, rights(""));
  expect_success(daemon.ctl({"create", "--write", "trainer", "r", "--size", "1"}, "boss"));
  const RegionClient trainer = daemon.client("trainer");
  write_text(trainer.open("r"), 0, "x");
  expect_failure(daemon.ctl({"read", "r"}, "viewer"), 4, "viewer may not read 'r'");
  EXPECT_THAT(daemon.ask({"status"}, "boss").dump(), HasSubstr("trainer"));
  EXPECT_THAT(daemon.ask({"status"}, "viewer").dump(), Not(HasSubstr("trainer")));
}

TEST(Access, AServerThatLacksTheKeyIsNotBelieved) {
  const Daemon open(kOnSock);
  const Daemon keys({}, rights(""));
  const Words key{"--identity", "boss", "--key-file", keys.path("boss.key")};
  expect_failure(open.ctl({"ls"}) + key, 4, "no auth section");

  // It gives back the client's own proof.
  const auto answer = [](zap_rpc_request_t request, const void* data, size_t length, void*) {
    zap_rpc_reply(request, data, length);
  };
  const auto greet = [](zap_rpc_request_t request, const void*, size_t, void*) {
    const std::string challenge =
        encode(region::Challenge{region::kProtocolVersion, region::random_bytes(32)});
    zap_rpc_reply(request, challenge.data(), challenge.size());
  };
  const std::array methods{
      zap_rpc_method{static_cast<std::uint32_t>(Method::kHello), greet, nullptr},
      zap_rpc_method{static_cast<std::uint32_t>(Method::kProve), answer, nullptr}};
  const zap_rpc_options options{sizeof options, nullptr, methods.data(), 2, 0, nullptr, nullptr};
  zap_rpc_server_t impostor = nullptr;
  must(zap_rpc_listen(&impostor, "sock:127.0.0.1:0", &options));
  expect_failure(Words{"zapctl", "ls", "-x", zap_ep_local_addr(zap_rpc_server_ep(impostor))} + key,
                 4, "did not prove");
  zap_rpc_server_free(impostor);
}

TEST(OtherRelease, TheClientRefusesItsDaemonByName) {
  const auto greet = [](zap_rpc_request_t request, const void*, size_t, void*) {
    const std::string challenge = encode(region::Challenge{1, region::random_bytes(32)});
    zap_rpc_reply(request, challenge.data(), challenge.size());
  };
  const zap_rpc_method hello{static_cast<std::uint32_t>(Method::kHello), greet, nullptr};
  const zap_rpc_options options{sizeof options, nullptr, &hello, 1, 0, nullptr, nullptr};
  zap_rpc_server_t earlier = nullptr;
  must(zap_rpc_listen(&earlier, "sock:127.0.0.1:0", &options));
  expect_error([&] { const RegionClient client(zap_ep_local_addr(zap_rpc_server_ep(earlier))); },
               ZAP_ERR_NOT_SUPPORTED, "the daemon version 1; upgrade zapd");
  zap_rpc_server_free(earlier);
}

TEST(Access, AKeyThatOthersCanReadIsRefusedOnBothSides) {
  const Daemon daemon(kOnSock, rights(""));
  chmod(daemon.path("boss.key").c_str(), 0640);
  expect_failure(daemon.ctl({"ls"}, "boss"), 2, "chmod 600");
  expect_failure(daemon.command(), 2, "zapd.yaml:2: boss: other users have access to the key");
}

TEST(Access, CertificatesAreIdentitiesAndAReloadReplacesThem) {
  const Certificates first({"--client", "node1", "--client", "guest"});
  const Certificates second({"--client", "node1"});
  const auto config = [](const Certificates& own, const Certificates& clients) {
    return fmt::format("tls: {{cert: {}, key: {}, ca: {}}}\nauth:\n", own.file("server.pem"),
                       own.file("server.key"), clients.file("ca.pem")) +
           "regions: {name: default, size: 4K, write: 'node*'}";
  };
  Daemon daemon({"tls:127.0.0.1:0"}, config(first, first));
  const auto writer = [&](const std::string& options) {
    return Words{"zapd", "-m", "writer", "-x", daemon.address() + options};
  };
  expect_success(writer(first.ca() + first.of("node1")));
  expect_failure(writer(first.ca() + first.of("guest")), 4, "guest may not");
  RawClient old(daemon.address() + first.ca() + first.of("node1"));
  old.log_in(daemon, "");

  daemon.reload(config(second, first));
  expect_success(writer(second.ca() + first.of("node1")));
  old.call(Method::kList);

  std::filesystem::copy(first.file("server.key"), second.file("server.key"),
                        std::filesystem::copy_options::overwrite_existing);
  daemon.reload(config(second, second), "kept the old configuration");
  expect_success(writer(second.ca() + first.of("node1")));

  daemon.reload(config(first, second));
  wait_for([&] { return !old.is_connected(); }, "the drop");
  expect_failure(writer(first.ca() + first.of("node1")), 4, "");
  expect_success(writer(first.ca() + second.of("node1")));
  chmod(first.file("server.key").c_str(), 0644);
  expect_failure(daemon.command(), 2, "every user has access to the key");
}

TEST(Access, AClientThatNeverLogsInIsDropped) {
  const Setting timeout("ZAP_HANDSHAKE_TIMEOUT", "1s");
  const Daemon daemon(kOnSock, rights(""));
  RawClient idle(daemon.address());
  idle.call(Method::kPing);
  daemon.process().await("it did not log in in time");
  wait_for([&] { return !idle.is_connected(); }, "the drop");
}

}  // namespace
}  // namespace libzap::test
