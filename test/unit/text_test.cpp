// Addresses, sizes, durations and settings, as users write them.
#include <gmock/gmock.h>

#include "support/failure.hpp"
#include "support/units.hpp"
#include "test/harness/environment.hpp"
#include "test/harness/peer.hpp"
#include "tools/bench/latencies.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(Addresses, EveryDocumentedFormParses) {
  for (const char* text :
       {"sock:*:20000", "sock:node8:0", "sock:[2001:db8::1]:65535", "rdma:[::]:1",
        "rdma:[fe80::1%eth1]:20001", "rdma:0.0.0.0:1,dev=mlx5_0:1:3,tos=106,flag"}) {
    zap_addr_t address = nullptr;
    ASSERT_EQ(zap_addr_parse(&address, text), ZAP_ERR_OK) << zap_last_error();
    EXPECT_EQ(zap_addr_transport(address), std::string(text, 4));
    zap_addr_free(address);
  }
}

TEST(Addresses, AMalformedOneIsQuotedWithTheReason) {
  for (const auto& [text, reason] : std::vector<std::pair<std::string, std::string>>{
           {"", "TRANSPORT:HOST:PORT"},
           {"sock:20000", "TRANSPORT:HOST:PORT"},
           {"../sock:a:1", "TRANSPORT:HOST:PORT"},
           {"sock:[::1]", "TRANSPORT:HOST:PORT"},
           {"sock::1", "host is missing"},
           {"sock:::1:5", "in brackets"},
           {"sock:[node8]:1", "IPv6"},
           {"sock:[fe80::1%]:1", "IPv6"},
           {"sock:10.0.0.256:1", "IPv4"},
           {"sock:a b:1", "neither"},
           {"sock:a:", "port"},
           {"sock:a:65536", "port"},
           {"sock:a:-1", "port"},
           {"sock:a:1,", "option"},
           {"sock:a:1,=2", "option"},
       }) {
    zap_addr_t address = nullptr;
    EXPECT_EQ(zap_addr_parse(&address, text.c_str()), ZAP_ERR_PARAMETER) << text;
    EXPECT_THAT(zap_last_error(), testing::AllOf(HasSubstr("'" + text + "'"), HasSubstr(reason)));
  }
}

TEST(Addresses, OneThatDoesNotFitItsUseIsRefusedAtTheCall) {
  for (const char* text : {"sock:*:1", "sock:127.0.0.1:0", "rdma:127.0.0.1:1",
                           "sock:127.0.0.1:1,tos=1", "sock:[fe80::1%nosuch0]:1"}) {
    EXPECT_EQ(Peer("sock").connect(text), ZAP_ERR_PARAMETER) << text;
    EXPECT_THAT(zap_last_error(), HasSubstr(text));
  }
}

TEST(Addresses, AClientTriesEachAddressOfAName) {
  Listener listener("sock:127.0.0.1:0");
  const Pair pair(listener, fmt::format("sock:localhost:{}", listener.port()));
  EXPECT_EQ(zap_ep_peer_addr(pair.active->ep()), listener.address());
}

TEST(Units, SizesAreBinaryUnlessTheySayOtherwise) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("64k"), 65536U);
  EXPECT_EQ(parse_size("1.5MiB"), 1572864U);
  EXPECT_EQ(parse_size("1 GB"), 1'000'000'000U);
  for (const char* text : {"", "K", "-1", "1.5", "1e3", "1..2K", "12 parsecs", "99999999T"}) {
    EXPECT_THROW(parse_size(text), Failure) << text;
  }
}

TEST(Units, DurationsNeedAUnit) {
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1.5m"), 90s);
  for (const char* text : {"10", "0s", "25h", "s"}) {
    EXPECT_THROW(parse_duration(text), Failure) << text;
  }
}

TEST(Settings, ABadValueIsNamedWhenAnEndpointIsMade) {
  for (const char* name :
       {"ZAP_POLL", "ZAP_LOG", "ZAP_QUEUE_MAX", "ZAP_HANDSHAKE_TIMEOUT", "ZAP_PEER_TIMEOUT"}) {
    const Setting setting(name, "plenty");
    EXPECT_EQ(zap_new(zap_get("sock", nullptr), nullptr), nullptr);
    EXPECT_EQ(errno, EINVAL);
    EXPECT_THAT(zap_last_error(), HasSubstr(std::string(name) + ": 'plenty'"));
  }
}

TEST(Latencies, PercentilesAreWithinOnePercent) {
  const auto latencies = std::make_unique<bench::Latencies>();
  EXPECT_EQ(latencies->percentile(0.5), 0);
  for (int us = 1; us <= 1000; ++us) {
    latencies->add(us * 1us);
  }
  EXPECT_NEAR(latencies->percentile(0.001), 1, 0.01);
  EXPECT_NEAR(latencies->percentile(0.5), 500, 5);
  EXPECT_NEAR(latencies->percentile(1), 1000, 10);
}

}  // namespace
}  // namespace libzap::test
