// Each limit at its default, in a process whose memory and CPU time are capped.
#include <sys/socket.h>

#include "libzap/rpc/wire.hpp"
#include "support/host_memory.hpp"
#include "support/units.hpp"
#include "test/service/raw_client.hpp"
#include "test/survival/fixture.hpp"

namespace libzap::test {
namespace {

constexpr rlim_t kCpuSeconds = 30;

// A sanitizer needs its shadow memory, and many times the time.
void cap(const Daemon& daemon, std::size_t more_bytes) {
  if (const pid_t server = daemon.process().pid(); !is_sanitized()) {
    set_limit(server, RLIMIT_DATA, status_bytes(server, "VmData") + more_bytes);
    set_limit(server, RLIMIT_CPU, kCpuSeconds);
  }
}

Words capped(const Words& command) {
  const std::string caps = fmt::format("ulimit -d {} -t {} && ", 256 * kKiB, kCpuSeconds);
  return in_shell((is_sanitized() ? "" : caps) + "exec \"$@\"", command);
}

void expect_bad_configuration(const std::string& yaml, const std::string& cause) {
  const Daemon place;
  place.configure("listen: sock:127.0.0.1:0\n" + yaml);
  expect_failure(capped(place.command() + Words{"--check"}), 2, cause);
}

std::string rpc_message(unsigned type, const std::string& lead, const rpc::Header& header) {
  const auto bytes = encode(header);
  return frame(type, lead + std::string(bytes.begin(), bytes.end()));
}

void greet_as_caller(const Script& script) {
  const auto greeting = rpc::encode_greeting(1);
  script.send(frame(1, kPlainConnect.substr(20, 12) + be(greeting.size(), 4) +
                           std::string(greeting.begin(), greeting.end())));
  ASSERT_EQ(script.receive_frame().substr(0, 2), be(8, 2));
  script.send(frame(10, be(0, 4)));
}

TEST(Limits, ANameHasOneTo255Bytes) {
  Daemon daemon(kOnShm);
  cap(daemon, 64 * kMiB);
  RawClient client(daemon.address());
  client.log_in(daemon, "");
  const auto create = [&](const std::string& name) {
    client.call(region::Method::kCreate, encode(region::Spec{name, 1, 0, {}}));
  };
  create(std::string(255, 'n'));
  expect_error([&] { create(std::string(256, 'n')); }, ZAP_ERR_PARAMETER, "255 bytes, not 256");
  expect_error([&] { create(""); }, ZAP_ERR_PARAMETER, "255 bytes, not 0");
  expect_error([&] { create("\xc0\xaf"); }, ZAP_ERR_PARAMETER, "must be UTF-8");
  daemon.stop();
}

TEST(Limits, RegionsHaveHalfOfTheMemory) {
  Daemon daemon(kOnSock);
  cap(daemon, 64 * kMiB);
  const std::uint64_t half = total_memory() / 2;
  EXPECT_EQ(daemon.ask({"status"})["memory_limit"], half);
  expect_failure(daemon.ctl({"create", "r", "--size", std::to_string(half - kMiB + 1)}), 1,
                 "the memory limit of " + format_size(half));
  EXPECT_LT(daemon.process().shared_bytes(), 64 * kMiB);
  daemon.stop();
}

// With `default`, these are one too many.
TEST(Limits, AConfigurationDeclaresRegionsUpToItsLimit) {
  if (is_sanitized()) {
    GTEST_SKIP() << "under a sanitizer, that much YAML takes minutes";
  }
  std::string yaml = "limits: {regions: 65536}\nregions:\n";
  for (int number = 0; number < 65'536; ++number) {
    yaml += fmt::format("- {{name: r{}, size: 1}}\n", number);
  }
  expect_bad_configuration(yaml, "would pass the limit of 65536 regions");
  const Daemon place;
  place.configure("listen: sock:127.0.0.1:0\n" + yaml.substr(0, yaml.rfind('-')));
  expect_success(capped(place.command() + Words{"--check"}));
}

TEST(Limits, ThereAreAtMost16384Connections) {
  constexpr std::size_t kMost = 16'384;
  if (is_sanitized() || !allow_descriptors(kMost + 1000)) {
    GTEST_SKIP() << "it needs a build without sanitizers, and a ulimit -Hn over 17384";
  }
  Daemon daemon(kOnSock, "io: {threads: 1}");
  cap(daemon, 128 * kMiB);
  std::deque<Script> crowd;
  while (crowd.size() < kMost) {
    const std::size_t first = crowd.size();
    while (crowd.size() < first + 256) {
      crowd.emplace_back(open_wire(daemon.address())).send(kPlainConnect);
    }
    for (std::size_t index = first; index < crowd.size(); ++index) {
      ASSERT_EQ(crowd[index].receive_frame().substr(0, 2), be(8, 2)) << index;
      crowd[index].send(frame(10, be(0, 4)));
    }
  }
  expect_failure(daemon.ctl({"ls"}), 3, "at its limit of 16384 connections");
  crowd.back().reset();
  wait_for([&] { return Process(daemon.ctl({"ls"})).wait() == 0; }, "room for a client");
  for (crowd.pop_back(); !crowd.empty(); crowd.pop_back()) {
    crowd.back().reset();  // which leaves no port in TIME_WAIT
  }
  daemon.stop();
}

// zapd's own requests are far shorter. What is claimed is refused before any of it is read.
TEST(Limits, ACallHasAtMost64MiB) {
  Daemon daemon(kOnSock);
  cap(daemon, 32 * kMiB);
  const auto script = Script::connect(daemon.address());
  greet_as_caller(script);
  const auto claim = [&](std::size_t length) {
    script.send(
        rpc_message(3, "KEY!" + be(ZAP_ACCESS_READ, 4) + be(0, 8) + be(length, 4),
                    {rpc::Kind::kCall, 0, 1, static_cast<std::uint32_t>(region::Method::kPing)}));
  };
  claim(64 * kMiB);
  EXPECT_THAT(script.receive_frame(), HasSubstr("a request here has at most 65536 bytes"));
  claim(64 * kMiB + 1);
  EXPECT_TRUE(script.was_dropped());
  daemon.process().await("a payload that is over the limit");

  zap_rpc_t rpc = nullptr;
  zap_rpc_call_t call = nullptr;
  const Memory payload(64 * kMiB + 1);
  must(zap_rpc_connect(&rpc, daemon.address().c_str(), nullptr));
  EXPECT_EQ(zap_rpc_call(&call, rpc, 1, payload.data(), payload.size(), 1000), ZAP_ERR_LOCAL_LEN);
  EXPECT_THAT(zap_last_error(), HasSubstr("over the limit of 64 MiB"));
  zap_rpc_free(rpc);
  daemon.stop();
}

// The caller never reads its answers, which are the shortest there are, and so cost most to keep.
TEST(Limits, AtMost256MiBAreQueuedForAConnection) {
  const Setting smaller("ZAP_QUEUE_MAX", is_sanitized() ? "4MiB" : "");
  const NoDeadlines patience;
  Daemon daemon(kOnSock);
  const Level level = level_in_use(daemon);
  cap(daemon, 384 * kMiB);
  const auto script = Script::connect(daemon.address());
  greet_as_caller(script);
  std::string calls;
  while (calls.size() < 60'000) {
    calls +=
        rpc_message(2, be(rpc::Header::kSize, 4),
                    {rpc::Kind::kCall, 0, 1, static_cast<std::uint32_t>(region::Method::kPing)});
  }
  std::size_t sent = 0;
  const auto is_cut_off = [&] {
    std::optional<std::size_t> count;
    while (sent < 256 * kMiB && (count = script.offer(calls.substr(sent % calls.size()))) > 0) {
      sent += count.value_or(0);
    }
    return !count;
  };
  wait_for(is_cut_off, "the daemon to end the connection");
  EXPECT_THAT(daemon.process().await("more than "),
              testing::StartsWith(is_sanitized() ? "4 MiB was queued" : "256 MiB was queued"));
  level.expect_return(8 * kMiB);
  daemon.stop();
}

TEST(Limits, AConfigurationHasAtMost4MiBWithItsAliasesWrittenOut) {
  expect_bad_configuration(std::string(4 * kMiB, '#'), "over the limit of 4 MiB");
  std::string bomb = "a0: &a0 " + std::string(1000, 'x') + "\n";
  for (int level = 1; level < 60; ++level) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  }
  expect_bad_configuration(bomb, "with its aliases written out");
}

// partition.sh has the other deadline.
TEST(Limits, AHandshakeHasTenSeconds) {
  const Daemon daemon(kOnSock);
  cap(daemon, 32 * kMiB);
  const ScriptListener mute_server;
  const auto mute_client = Script::connect(daemon.address());
  expect_failure(capped({"zapctl", "ls", "-x", mute_server.address()}), 3,
                 "did not complete the handshake within 10 s");
  EXPECT_TRUE(mute_client.was_dropped());
  daemon.process().await("did not complete the handshake within 10 s");
}

}  // namespace
}  // namespace libzap::test
