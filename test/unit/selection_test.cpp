// Device selection, on a made-up host with one port of each kind.
#include "transports/rdma/selection.hpp"

#include <arpa/inet.h>
#include <gmock/gmock.h>

#include "support/failure.hpp"

namespace libzap::rdma {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

in6_addr gid(const std::string& text) {
  in6_addr value{};
  inet_pton(AF_INET6, (text.find(':') == std::string::npos ? "::ffff:" + text : text).c_str(),
            &value);
  return value;
}

SocketAddress ip(const std::string& text, unsigned zone = 0) {
  return SocketAddress::of(gid(text), zone).unmapped();
}

Inventory host() {
  using enum GidType;
  std::vector<unsigned char> ipoib(20, 0xaa);
  std::ranges::copy(std::array{0, 0, 0, 0, 0, 0, 0, 0x77}, ipoib.begin() + 12);
  return {{{"mlx5_0",
            1,
            Fabric::kRoce,
            "ACTIVE",
            {{0, gid("fe80::1"), kRoceV1, 1},
             {1, gid("fe80::1"), kRoceV2, 1},
             {2, gid("10.0.0.1"), kRoceV1, 1},
             {3, gid("10.0.0.1"), kRoceV2, 1},
             {4, gid("10.0.5.1"), kRoceV2, 1},
             {5, gid("2001:db8::1"), kRoceV2, 1}}},
           {"mlx5_0",
            2,
            Fabric::kRoce,
            "ACTIVE",
            {{0, gid("fe80::1"), kRoceV2, 2}, {1, gid("fe80::9"), kRoceV2, 2}}},
           {"mlx4_0", 1, Fabric::kInfiniBand, "ACTIVE", {{0, gid("fe80::77"), kInfiniBand, 0}}},
           {"cxgb4_0", 1, Fabric::kIwarp, "ACTIVE", {{0, gid("102:304:506::"), kInfiniBand, 0}}},
           {"idle0", 1, Fabric::kInfiniBand, "INIT"}},
          {{1,
            "eth0",
            {},
            {{ip("fe80::1", 1), 64},
             {ip("10.0.0.1"), 120},
             {ip("10.0.5.1"), 120},
             {ip("2001:db8::1"), 64}}},
           {2, "eth1", {}, {{ip("fe80::1", 2), 64}}},
           {3, "ib0", ipoib, {{ip("10.3.0.1"), 112}}},
           {4, "eth4", {1, 2, 3, 4, 5, 6}, {{ip("10.4.0.1"), 112}}},
           {5, "plain", {6, 5, 4, 3, 2, 1}, {{ip("192.168.0.1"), 120}}}}};
}

std::vector<Selector> parse(const std::vector<std::string>& texts) {
  std::vector<Selector> selectors;
  std::ranges::transform(texts, std::back_inserter(selectors), Selector::parse);
  return selectors;
}

std::string name_of(const Source& source) {
  return fmt::format("{}:{}:{}", source.port->device, source.port->number, source.gid->index);
}

std::string connect(const std::vector<std::string>& selectors, const SocketAddress& destination,
                    const SocketAddress& routed = {}) {
  return name_of(connecting_source(host(), parse(selectors), destination, routed));
}

std::vector<std::string> listen(const std::vector<std::string>& selectors,
                                const SocketAddress& at) {
  const Inventory inventory = host();
  std::vector<std::string> names;
  for (const Source& source : listening_sources(inventory, parse(selectors), at)) {
    names.push_back(source.interface->name + " " +
                    source.assigned.address.unmapped().host().substr(0, 8));
  }
  return names;
}

auto fails(zap_err_t status, const std::string& text) {
  return testing::Throws<Failure>(
      testing::AllOf(testing::Property(&Failure::status, status),
                     testing::Property(&Failure::what, HasSubstr(text))));
}

TEST(Selection, AClientPrefersARoutableVersion2GidOfThePeersFamilyAndNetwork) {
  EXPECT_EQ(connect({"mlx5_0"}, ip("10.0.0.2")), "mlx5_0:1:3");
  EXPECT_EQ(connect({"mlx5_0"}, ip("10.0.5.2")), "mlx5_0:1:4");
  EXPECT_EQ(connect({"mlx5_0"}, ip("10.9.9.9"), ip("10.0.5.1")), "mlx5_0:1:4");
  EXPECT_EQ(connect({"mlx5_0"}, ip("2001:db8:9::2")), "mlx5_0:1:5");
}

TEST(Selection, AZonePicksAmongRailsWithOneAddress) {
  EXPECT_EQ(connect({}, ip("fe80::2", 1)), "mlx5_0:1:1");
  EXPECT_EQ(connect({}, ip("fe80::2", 2)), "mlx5_0:2:0");
  EXPECT_EQ(connect({"fe80::1%eth1"}, ip("fe80::2")), "mlx5_0:2:0");
  EXPECT_THAT([] { connect({}, ip("fe80::2", 5)); }, fails(ZAP_ERR_PARAMETER, "can reach"));
}

TEST(Selection, DevicesWithoutRoceAreFoundThroughTheirInterfaces) {
  EXPECT_EQ(connect({"mlx4_0"}, ip("10.3.0.2")), "mlx4_0:1:0");
  EXPECT_EQ(connect({"10.3.0.1"}, ip("10.3.0.2")), "mlx4_0:1:0");
  EXPECT_EQ(connect({"mlx4_0", "cxgb4_0"}, ip("10.4.0.2")), "cxgb4_0:1:0");
  EXPECT_THAT(listen({"mlx4_0:1:0"}, ip("::")), ElementsAre("ib0 10.3.0.1"));
}

TEST(Selection, EveryFormOfSelectorIsHonoured) {
  EXPECT_EQ(connect({"mlx5_0:2"}, ip("10.0.5.2")), "mlx5_0:1:2");
  EXPECT_EQ(connect({"mlx5_0:2:0"}, ip("fe80::2")), "mlx5_0:2:0");
  EXPECT_EQ(connect({"10.0.5.1:9000"}, ip("10.0.0.2")), "mlx5_0:1:4");
  for (const char* text : {"2001:db8::1", "[2001:db8::1]", "[2001:db8::1]:9000"}) {
    EXPECT_EQ(connect({text}, ip("fe80::2", 1)), "mlx5_0:1:5");
  }
  for (const char* text : {"", "*", "0.0.0.0", "::"}) {
    EXPECT_THAT(listen({text}, ip("0.0.0.0")),
                ElementsAre("eth0 10.0.0.1", "eth0 10.0.5.1", "ib0 10.3.0.1", "eth4 10.4.0.1"));
  }
  EXPECT_EQ(listen({"mlx5_0", "idle0"}, ip("::")).size(), 5U);
}

TEST(Selection, ASelectorThatIsMalformedOrMatchesNothingIsQuoted) {
  for (const std::string text :
       {"mlx5_0:1:256", "mlx5_0:0:1", "mlx5_0:", ":1", "a:1:2:3", "mlx5_0:x", "[10.0.0.1]", "[::1",
        "[2001:db8::1]9", "10.0.0.1:70000", "fe80::1%", "10.0.0.1%eth0", "mlx5_0:9:0", "mlx5_0:1:9",
        "mlx5_0:2:1", "nosuch0", "192.168.0.1", "fe80::1%ib0", "2001:db8::1%eth1"}) {
    EXPECT_THAT([&] { listen({"mlx4_0", text}, ip("::")); },
                fails(ZAP_ERR_PARAMETER, "'" + text + "'"));
  }
  EXPECT_THAT([] { connect({"mlx5_0:1:5"}, ip("10.0.0.2")); },
              fails(ZAP_ERR_PARAMETER, "'mlx5_0:1:5'"));
  EXPECT_THAT([] { listen({"mlx4_0"}, ip("10.0.0.1")); }, fails(ZAP_ERR_PARAMETER, "'mlx4_0'"));
}

TEST(Selection, APortThatIsNotActiveIsSomethingToWaitFor) {
  EXPECT_THAT([] { listen({"idle0"}, ip("::")); }, fails(ZAP_ERR_NOT_SUPPORTED, "idle0 is INIT"));
  Inventory down = host();
  down.ports.front().state = "DOWN";
  EXPECT_THAT([&] { listening_sources(down, parse({"10.0.0.1"}), ip("::")); },
              fails(ZAP_ERR_NOT_SUPPORTED, "port 1 of mlx5_0 is DOWN"));
}

TEST(RailSelection, AListenerOffersOneAddressForEachPortAndVersion) {
  const Inventory inventory = host();
  EXPECT_THAT(offered_addresses(inventory.sources()),
              ElementsAre(ip("10.0.0.1"), ip("10.3.0.1"), ip("10.4.0.1"), ip("2001:db8::1")));
}

std::vector<std::string> pair_up(const Inventory& inventory,
                                 const std::vector<std::string>& selectors,
                                 const std::vector<Destination>& destinations) {
  std::vector<std::string> names;
  for (const auto& source : pair_with_sources(inventory, parse(selectors), destinations)) {
    names.push_back(source ? name_of(*source) : "none");
  }
  return names;
}

TEST(RailSelection, AnAddressIsPairedWithADeviceOnItsNetworkOrOnItsRoute) {
  const std::vector<Destination> destinations{{ip("10.0.0.2"), ip("10.0.0.1")},
                                              {ip("10.3.0.2"), {}},
                                              {ip("10.9.0.2"), ip("10.4.0.1")},
                                              {ip("192.168.0.2"), ip("192.168.0.1")}};
  EXPECT_THAT(pair_up(host(), {}, destinations),
              ElementsAre("mlx5_0:1:3", "mlx4_0:1:0", "cxgb4_0:1:0", "none"));
  EXPECT_THAT(pair_up(host(), {"mlx5_0", "mlx4_0"}, destinations),
              ElementsAre("mlx5_0:1:3", "mlx4_0:1:0", "none", "none"));
}

TEST(RailSelection, DevicesOnOneNetworkTakeTurnsWhateverTheRoute) {
  Inventory inventory = host();
  inventory.interfaces[2].addresses = {{ip("10.0.0.3"), 120}};
  const SocketAddress routed = ip("10.0.0.1");
  EXPECT_THAT(
      pair_up(inventory, {},
              {{ip("10.0.0.7"), routed}, {ip("10.0.0.8"), routed}, {ip("10.0.0.9"), routed}}),
      ElementsAre("mlx5_0:1:3", "mlx4_0:1:0", "mlx5_0:1:3"));
}

}  // namespace
}  // namespace libzap::rdma
