#include <csignal>
#include <nlohmann/json.hpp>

#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"
#include "test/stream/script.hpp"

namespace libzap::test {
namespace {

TEST_P(Programs, TheBenchmarkReportsEachOperation) {
  Process server({"zapctl", "bench", "--listen", "-x", any_port()});
  const Setting address("ZAP_ADDR", server.await("listening on "));
  for (const std::string op : {"read", "write", "send", "rpc", "fetch-add"}) {
    const auto result = nlohmann::json::parse(
        expect_success({"zapctl", "bench", "--op", op, "--size", op == "fetch-add" ? "8" : "1K",
                        "--window", "3", "--connections", "2", "--count", "200", "--json"}));
    EXPECT_EQ(result["ops"], 400);
    EXPECT_DOUBLE_EQ(result["ops_per_s"], 400 / result["elapsed_s"].get<double>());
    EXPECT_DOUBLE_EQ(result["mb_per_s"],
                     result["ops_per_s"].get<double>() * (op == "fetch-add" ? 8 : 1024) / 1e6);
    EXPECT_GT(result["p50_us"], 0);
    EXPECT_GT(result["cpu_s"], 0);
    EXPECT_EQ(result.value("memcpy_mb_per_s", 0.0) > 0,
              GetParam() == "shm" && (op == "read" || op == "write"));
    EXPECT_GE(result["p99_us"], result["p50_us"]);
  }
  expect_success({"zapctl", "bench", "--size", "300K", "--count", "20", "--check-all"});
  EXPECT_THAT(expect_success({"zapctl", "bench", "--seconds", "0.1"}), HasSubstr("ops/s"));
  expect_failure({"zapctl", "bench", "--op", "send", "--size", "2M"}, 2, "lower --size");
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait(), 0) << server.err();
}

class Allocations : public Programs {};
INSTANTIATE_TEST_SUITE_P(On, Allocations, testing::Values("sock", "shm", "rdma"),
                         [](const auto& each) { return each.param; });

TEST_P(Allocations, ASteadyStreamOfReadsAndWritesMakesNone) {
  EXPECT_EQ(expect_success({"test/rpc/programs/count-allocations", any_port(), "transfers"}),
            "0\n");
}

TEST_P(Programs, AServerThatIsKilledUnderLoadGetsOneLine) {
  Process server({"zapctl", "bench", "--listen", "-x", any_port()});
  const std::string address = server.await("listening on ");
  const std::size_t before = GetParam() == "shm" ? 0 : server.resident_bytes();
  Process client({"zapctl", "bench", "-x", address, "--op", "write", "--size", "1M", "--window",
                  "32", "--seconds", "600"});
  // Over shm it is the client that touches the server's memory.
  wait_for(
      [&] {
        return (GetParam() == "shm" ? client.shared_bytes() : server.resident_bytes()) >
               before + (30 << 20);
      },
      "the writes");
  server.signal(SIGKILL);
  expect_failure(client, 3, address);
}

// The script answers every request with success and zeros, and echoes every message as zeros.
TEST(Bench, WrongDataIsAFailure) {
  const ScriptListener listener;
  for (const std::string op : {"read", "write", "send"}) {
    Process client({"zapctl", "bench", "-x", listener.address(), "--op", op, "--seconds", "600"});
    const Script script = listener.accept();
    for (std::string got = script.receive_frame(); !got.empty(); got = script.receive_frame()) {
      const std::uint64_t type = from_be(got.substr(0, 2));
      if (type == 1) {
        script.send(frame(8, be(0, 4)) + frame(3, "KEY!" + be(3, 4) + be(0, 8) + be(1 << 16, 4)));
      } else if (type == 2) {
        script.send(frame(2, be(64, 4) + std::string(64, 0)));
      } else if (type == 4) {
        script.send(read_response(0, std::string(from_be(got.substr(32)), 0), ids_of(got)));
      } else if (type == 6) {
        script.send(frame(7, be(0, 4), ids_of(got)));
      }
    }
    expect_failure(client, 1, "wrong data from " + listener.address());
  }
}

TEST(Bench, ItAndZapdRejectEachOthersClients) {
  Process daemon({"zapd", "-x", "sock:127.0.0.1:0"});
  Process server({"zapctl", "bench", "--listen", "-x", "sock:127.0.0.1:0"});
  expect_failure({"zapctl", "bench", "-x", daemon.await("listening on ")}, 4, "this is zapd");
  expect_failure({"zapd", "-m", "reader", "-x", server.await("listening on ")}, 4, "zapctl bench");
}

TEST(Bench, BadUsageGetsOneLineAndStatus2) {
  expect_failure({"zapctl"}, 2, "give a command");
  expect_failure({"zapctl", "bench"}, 2, "ZAP_ADDR");
  const Setting address("ZAP_ADDR", Listener("sock:127.0.0.1:0").address());
  expect_failure({"zapctl", "bench", "--window", "0"}, 2, "--window");
  expect_failure({"zapctl", "bench", "--seconds", "nan"}, 2, "--seconds");
  expect_failure({"zapctl", "bench", "--op", "juggle"}, 2, "juggle");
  expect_failure({"zapctl", "bench", "--op", "rpc", "--window", "1025"}, 2, "at most 1024");
  expect_failure({"zapctl", "bench", "--op", "fetch-add", "--size", "64"}, 2, "has 8 bytes");
  expect_failure({"zapctl", "bench", "--size", "1T"}, 2, "--size");
  expect_failure({"zapctl", "bench", "--listen", "--size", "1"}, 2, "--listen");
}

TEST(Bench, AStoppedServerIsNamedThoughEveryMessageHasBeenDelivered) {
  Process server({"zapctl", "bench", "--listen", "-x", "sock:127.0.0.1:0", "--poll", "sleep"});
  const std::string address = server.await("listening on ");
  const auto at_rest = server.cpu_time();
  const Setting timeout("ZAP_PEER_TIMEOUT", "2s");
  Process client({"zapctl", "bench", "-x", address, "--op", "send", "--seconds", "600"});
  wait_for([&] { return server.cpu_time() > at_rest + std::chrono::milliseconds(300); }, "echoes");
  server.pause();
  expect_failure(client, 3, "did not answer within 2 s");
}

}  // namespace
}  // namespace libzap::test
