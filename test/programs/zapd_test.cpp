#include <csignal>
#include <filesystem>
#include <future>

#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {

INSTANTIATE_TEST_SUITE_P(Every, Programs, testing::ValuesIn(built_transports()),
                         [](const auto& each) { return each.param; });

namespace {

TEST_P(Programs, AReaderVerifiesOnlyAfterAWriter) {
  Process server({"zapd", "-m", "server", "-x", any_port()});
  const std::string address = server.await("listening on ");
  expect_failure({"zapd", "-m", "reader", "-x", address}, 1, "offset 0");
  expect_success({"zapd", "-m", "writer", "-x", address});
  EXPECT_EQ(expect_success({"zapd", "-m", "reader", "-x", address}), "Info: data verified\n");
  EXPECT_EQ(expect_success({"docs/examples/read_region", address}),
            "THE QUICK BROWN FOX JUMPS OVER THE LAZY DOG.\n");

  const Memory stray("!");
  Peer client(GetParam());
  must(client.connect(address));
  const Remote region{client.ep(), client.skip_to(ZAP_EVENT_RENDEZVOUS).map};
  EXPECT_EQ(zap_map_len(region.map.get()), 1U << 20);
  must(region.write(stray, 1023));
  must(region.read(stray));
  client.skip_to(ZAP_EVENT_READ_COMPLETE);
  expect_failure({"zapd", "-m", "reader", "-x", address}, 1, "offset 1023");
}

TEST_P(Programs, TheExampleServiceRunsActiveAndPassive) {
  for (const char* mode : {"active", "passive"}) {
    EXPECT_EQ(expect_success({"docs/examples/plus_one", any_port(), mode}),
              "41 + 1 = 42\n1 + ... + 100 = 5050\n");
  }
}

TEST_P(Programs, TheServerStopsCleanlyOnEitherSignalWithAClientConnected) {
  for (const int signal : {SIGINT, SIGTERM}) {
    Process server({"zapd", "-x", any_port(), "--size", "64K"});
    Peer client(GetParam());
    must(client.connect(server.await("listening on ")));
    EXPECT_EQ(zap_map_len(client.skip_to(ZAP_EVENT_RENDEZVOUS).map.get()), 65536U);
    server.signal(signal);
    EXPECT_EQ(server.wait(), 0) << server.err();
    EXPECT_EQ(client.next(ZAP_EVENT_DISCONNECTED).status, ZAP_ERR_OK);
  }
}

TEST_P(Programs, APortInUseAndARefusedConnectionEachGetOneLine) {
  std::string address;
  {
    const Listener holder(any_port());
    address = holder.address();
    expect_failure({"zapd", "-x", address}, 1, address + ": Address already in use");
  }
  expect_failure({"zapd", "-m", "writer", "-x", address}, 3, address + ": Connection refused");
}

// An adapter cannot tell this from the death of the server, and ends the connection.
TEST_P(Programs, AMapThatHasGoneIsNotTakenForADenial) {
  Listener listener(any_port());
  const auto run = [&](std::vector<std::string> command, const auto& check) {
    Memory gone(4096);
    command.insert(command.end(), {"-x", listener.address()});
    Process client(std::move(command));
    const auto peer = listener.next().peer;
    peer->on_event([&](zap_ep_t ep, const zap_event& event) {
      if (event.type == ZAP_EVENT_CONNECTED) {
        EXPECT_EQ(zap_share(ep, gone.map(), nullptr, 0), ZAP_ERR_OK);
        gone.unmap();
      }
    });
    must(peer->accept());
    check(client);
  };
  for (const char* mode : {"writer", "reader"}) {
    run({"zapd", "-m", mode}, [](Process& client) {
      expect_failure(client, GetParam() == "rdma" ? 3 : 1, "the peer refused the access");
    });
  }
  run({"zapctl", "doctor"}, [](Process& doctor) {
    EXPECT_EQ(doctor.wait(), 1);
    EXPECT_THAT(doctor.out(), testing::ContainsRegex("Fault: [^\n]*the peer refused the access"));
  });
}

// With rdma too, this is among the two-host tests.
TEST(Zapd, AWriterOnEachTransportIsVerifiedOnEachOther) {
  const Credentials credentials;
  std::vector<std::string> transports = built_transports();
  std::erase(transports, "rdma");
  std::vector<std::string> command{"zapd"};
  for (const std::string& transport : transports) {
    command.insert(command.end(), {"-x", transport + ":127.0.0.1:0"});
  }
  for (const std::string& writer : transports) {
    Process server(command);
    const auto at = [&](const std::string& transport) {
      return transport + ":" + server.await("listening on " + transport + ":");
    };
    expect_failure({"zapd", "-m", "reader", "-x", at(writer)}, 1, "all zeros");
    expect_success({"zapd", "-m", "writer", "-x", at(writer)});
    for (const std::string& reader : transports) {
      expect_success({"zapd", "-m", "reader", "-x", at(reader)});
    }
  }
}

TEST(Zapd, BadUsageGetsOneLineAndStatus2) {
  for (const char* mode : {"server", "reader"}) {
    expect_failure({"zapd", "-m", mode, "-x", "pigeon:localhost:1"}, 2,
                   "unknown transport 'pigeon'");
    expect_failure({"zapd", "-m", mode, "-x", "sock:20000"}, 2, "malformed address 'sock:20000'");
    expect_failure({"zapd", "-m", mode, "-x", "sock:a\nb:1"}, 2, "a\\x0ab");
    expect_failure({"zapd", "-m", mode}, 2, "give an address");
  }
  expect_failure({"zapd", "-x", "shm:/" + std::string(107, 'x')}, 2, "at most 107 bytes");
  expect_failure({"zapd", "-m", "juggler"}, 2, "juggler");
  expect_failure({"zapd", "-x", "sock:127.0.0.1:0", "--size", "0"}, 2, "--size");
  expect_failure({"zapd", "-x", "sock:127.0.0.1:0", "--timeout", "3"}, 2, "--timeout");
  const Setting poll("ZAP_POLL", "often");
  expect_failure({"zapd", "-x", "sock:127.0.0.1:0"}, 2, "ZAP_POLL");
}

TEST(Process, ItDoesNotOutliveWhatStartedIt) {
  const auto start = [] {
    auto server =
        std::make_unique<Process>(std::vector<std::string>{"zapd", "-x", "sock:127.0.0.1:0"});
    server->await("listening on ");
    return server;
  };
  EXPECT_EQ(std::async(std::launch::async, start).get()->wait(), 128 + SIGKILL);
}

TEST(Zapd, BothProgramsHaveHelpAndAVersion) {
  for (const std::string program : {"zapd", "zapctl"}) {
    EXPECT_THAT(expect_success({program, "--help"}), HasSubstr("Usage: " + program));
    EXPECT_EQ(expect_success({program, "--version"}), program + " " + zap_version() + "\n");
  }
}

TEST(Zapd, AClientSaysWhenItFallsBack) {
  const std::string closed = Listener("sock:127.0.0.1:0").address();
  Process server({"zapd", "-x", "sock:127.0.0.1:0"});
  const std::string open = server.await("listening on ");
  Process writer({"zapd", "-m", "writer", "-x", closed, "-x", open});
  EXPECT_EQ(writer.wait(), 0);
  EXPECT_THAT(writer.err(), HasSubstr("falling back to " + open));
}

TEST(Zapd, AClientGivesUpOnAServerThatSharesNothingOrTooLittle) {
  const Memory small(10);
  Listener listener("sock:127.0.0.1:0");
  for (const bool shares : {false, true}) {
    Process reader({"zapd", "-m", "reader", "-x", listener.address(), "--timeout", "2s"});
    const auto peer = listener.next().peer;
    must(peer->accept());
    peer->next(ZAP_EVENT_CONNECTED);
    must(shares ? zap_share(peer->ep(), small.map(), nullptr, 0) : ZAP_ERR_OK);
    expect_failure(reader, shares ? 1 : 3, shares ? "has 10 bytes" : "shared no memory");
  }
}

TEST(Zapd, WithoutAUsableDeviceAWildcardListenerWarnsAndTheRestServe) {
  if (std::error_code absent;
      !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent) {
    GTEST_SKIP() << "this host has an RDMA device";
  }
  Process server({"zapd", "-m", "server", "-x", "sock:127.0.0.1:0", "-x", "rdma:*:0"});
  EXPECT_THAT(server.await("Warning: "), HasSubstr("down until a device appears"));
  expect_success({"zapd", "-m", "writer", "-x", server.await("listening on ")});

  expect_failure({"zapd", "-x", "rdma:*:0"}, ZAP_HAVE_RDMA ? 1 : 2, "rdma");
  expect_failure({"zapd", "--strict", "-x", "rdma:*:0", "-x", "sock:127.0.0.1:0"},
                 ZAP_HAVE_RDMA ? 1 : 2, "rdma");
  expect_failure({"zapd", "-x", "rdma:127.0.0.1:0", "-x", "sock:127.0.0.1:0"},
                 ZAP_HAVE_RDMA ? 1 : 2, "rdma");
}

}  // namespace
}  // namespace libzap::test
