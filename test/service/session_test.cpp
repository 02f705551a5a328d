// Holds and drafts belong to a client's session, which outlives a connection.
#include "test/service/daemon.hpp"
#include "test/service/relay.hpp"

namespace libzap::test {
namespace {

const std::string kRegion = "regions: {name: v, size: 4M, versioned: true}\n";

// One client behind a link that can be cut, and another that reaches the daemon directly.
struct Link {
  explicit Link(const std::string& yaml = kRegion) : daemon(kOnSock, yaml) {}

  void take_down() {
    relay.set_down(true);
    relay.cut();
    wait_for([&] { return json::parse(near_client.status())["connections"] == 1; },
             "the daemon to notice");
  }

  Daemon daemon;
  Relay relay{daemon.address()};
  const RegionClient far_client{relay.address(), {.timeout = kPatience}};
  const RegionClient near_client = daemon.client();
  Region far = far_client.open("v");
  Region near = near_client.open("v");
};

TEST(Sessions, AHoldSurvivesALostLinkWhileAWriterGoesOn) {
  Link link;
  store_text(link.near, "one");
  const Region held = link.far.hold().first;
  link.take_down();
  for (const char* text : {"two", "three", "four"}) {
    store_text(link.near, text);
  }
  link.relay.set_down(false);
  EXPECT_EQ(read_text(held, 0, 3), "one");
  held.release();
}

TEST(Sessions, ADraftGoesOnAfterALostLink) {
  Link link;
  Region draft = link.far.draft();
  write_text(draft, 0, "be");
  link.relay.cut(Relay::Cut::kAtNextRequest);
  write_text(draft, 2, "fo");
  link.take_down();
  link.relay.set_down(false);
  write_text(draft, 4, "re");
  link.relay.cut();
  EXPECT_EQ(draft.commit(6).generation, 1U);
  EXPECT_EQ(load_text(link.near), "before");
}

TEST_P(Regions, ADraftAndAHoldGoOnOverAnotherAddress) {
  const Daemon daemon(kOnSock + Words{any_port()}, kRegion);
  Relay relay(daemon.address(0));
  const RegionClient client({relay.address(), daemon.address(1)}, {.timeout = kPatience});
  Region region = client.open("v");
  store_text(region, "old");
  const Region held = region.hold().first;
  Region draft = region.draft();
  write_text(draft, 0, "n");
  relay.set_down(true);
  relay.cut();
  write_text(draft, 1, "ew");
  EXPECT_EQ(client.address(), daemon.address(1));
  draft.commit(3);
  EXPECT_EQ(read_text(held, 0, 3) + load_text(region), "oldnew");
}

TEST(Sessions, ACommitIsSentAgainButNeverHappensTwice) {
  Link link;
  Region unheard = link.far.draft();
  link.relay.cut(Relay::Cut::kAtNextRequest);
  EXPECT_EQ(unheard.commit(0).generation, 1U);

  Region unanswered = link.far.draft();
  link.relay.cut(Relay::Cut::kAtNextReply);
  expect_error([&] { unanswered.commit(0); }, ZAP_ERR_FLUSH, "may or may not");
  EXPECT_EQ(link.near.peek().generation, 2U);
}

TEST(Sessions, AReleaseWhoseReplyIsLostSucceeds) {
  Link link;
  store_text(link.near, "one");
  const Region held = link.far.hold().first;
  EXPECT_EQ(read_text(held, 0, 3), "one");
  link.relay.cut(Relay::Cut::kAtNextReply);
  EXPECT_NO_THROW(held.release());
}

TEST(Sessions, AnIdleClientWithADraftReconnectsByItself) {
  Link link;
  Region draft = link.far.draft();
  write_text(draft, 0, "idle");
  link.take_down();
  link.relay.set_down(false);
  wait_for([&] { return json::parse(link.near_client.status())["connections"] == 2; },
           "the idle client to come back");
  EXPECT_EQ(draft.commit(4).generation, 1U);
}

// Each would keep the turn for the client's whole timeout.
TEST(Sessions, ADraftThatItsClientDoesNotKnowOfEndsAtTheNextLogin) {
  const Daemon daemon(kOnSock, kRegion);
  Relay relay(daemon.address());
  const RegionClient client(relay.address(), {.timeout = 24h});
  Region region = client.open("v");
  relay.cut(Relay::Cut::kAtNextReply);  // which grants the first draft
  {
    const Region draft = region.draft();
    relay.cut();  // so the release is not heard
  }
  EXPECT_EQ(store_text(region, "mine"), 1U);
}

TEST(Sessions, ADisconnectedWriterYieldsItsTurn) {
  const Daemon daemon(kOnSock, kRegion);
  Relay relay(daemon.address());
  const RegionClient client(relay.address(), {.timeout = 24h});
  Region draft = client.open("v").draft();
  relay.set_down(true);
  relay.cut();
  const RegionClient other = daemon.client();
  Region region = other.open("v");
  EXPECT_EQ(store_text(region, "other"), 1U);
  relay.set_down(false);
  expect_error([&] { write_text(draft, 0, "late"); }, ZAP_ERR_LAPSED, "taken back");
  expect_error([&] { draft.commit(4); }, ZAP_ERR_LAPSED, "taken back");
  EXPECT_EQ(load_text(region), "other");
}

TEST(Sessions, ADisconnectedReaderYieldsItsMemoryAtTheLimit) {
  Link link(kRegion + "limits: {memory: 9M}");
  store_text(link.near, "one");
  const Region held = link.far.hold().first;
  link.take_down();
  store_text(link.near, "two");
  store_text(link.near, "six");
  link.relay.set_down(false);
  expect_error([&] { read_text(held, 0, 3); }, ZAP_ERR_LAPSED, "taken back");
}

TEST(Sessions, OneEndsAfterTheDaemonsPeerTimeout) {
  const Daemon daemon;
  daemon.configure(kRegion + "log_level: debug\nlisten: sock:127.0.0.1:0");
  Process zapd({"zapd", "-c", daemon.path("zapd.yaml"), "--timeout", "3s"});
  Relay relay("sock:" + zapd.await("listening on sock:"));
  const RegionClient client(relay.address(), {.timeout = kPatience});
  const Region held = client.open("v").hold().first;
  relay.set_down(true);
  relay.cut();
  zapd.await("has ended without a connection");
  relay.set_down(false);
  expect_error([&] { held.release(); }, ZAP_ERR_LAPSED, "taken back");
}

TEST(Sessions, AWriterThatLostItsRightWhileItWasAwayCannotCommit) {
  const auto config = [](const std::string& writers) {
    return "auth: {keys: {b: b.key}}\n"
           "regions: {name: v, size: 4K, versioned: true, read: b, write: [" +
           writers + "]}";
  };
  Daemon daemon(kOnSock, config("b"));
  Relay relay(daemon.address());
  const RegionClient client(
      relay.address(), {.identity = "b", .key_file = daemon.path("b.key"), .timeout = kPatience});
  Region draft = client.open("v").draft();
  relay.set_down(true);
  relay.cut();
  daemon.reload(config(""));
  relay.set_down(false);
  expect_error([&] { draft.commit(0); }, ZAP_ERR_LAPSED, "taken back");
  EXPECT_EQ(client.stat("v").version.generation, 0U);
}

}  // namespace
}  // namespace libzap::test
