// What a transport declares, it does.
#include <atomic>

#include "test/conformance/suite.hpp"
#include "test/harness/forger.hpp"

namespace libzap::test {
namespace {

constexpr const char* kNoIsolation = "the transport does not declare ZAP_CAP_ISOLATION";

TEST_P(Conformance, TheOwnerRefusesAPeerThatClaimsMoreRightsOrBytes) {
  if (!can(ZAP_CAP_ISOLATION)) {
    GTEST_SKIP() << kNoIsolation;
  }
  const Memory readable(noise(64, 1), ZAP_ACCESS_READ);
  const Memory writable(noise(64, 2), ZAP_ACCESS_WRITE);
  const Memory open(noise(64, 3));
  const Memory ours(noise(64, 4));
  const Forger forger([](zap_notice& notice) {
    notice.map_access = kReadWrite;
    ++notice.map_length;
  });
  const auto expect_refused = [](const Pair& pair, zap_err_t submitted) {
    must(submitted);
    EXPECT_THAT(pair.active->next().status,
                is_refusal(testing::AnyOf(ZAP_ERR_REMOTE_MAP, ZAP_ERR_REMOTE_LEN,
                                          ZAP_ERR_REMOTE_PERMISSION)));
  };
  const Pair first(listener());
  const Pair second(listener());
  const Pair third(listener());
  expect_refused(first, share(first, readable).write(ours));
  expect_refused(second, share(second, writable).read(ours));
  expect_refused(third, share(third, open).write(ours, 1));
  EXPECT_EQ(readable.view(), noise(64, 1));
  EXPECT_EQ(open.view(), noise(64, 3));
  EXPECT_EQ(ours.view(), noise(64, 4));
}

TEST_P(Conformance, AKeyFromAnotherConnectionIsRefusedAndEndsThisOne) {
  if (!can(ZAP_CAP_ISOLATION)) {
    GTEST_SKIP() << kNoIsolation;
  }
  const Memory secret(noise(64, 1));
  const Memory decoy(64);
  const Memory ours(64);
  const Pair trusted(listener());
  const Pair other(listener());
  std::atomic<std::uint64_t> key = 0;
  const Forger forger([&](zap_notice& notice) {
    key = key == 0 ? notice.map_key : key.load();
    notice.map_key = key;
    notice.map_address = reinterpret_cast<std::uintptr_t>(secret.data());
  });
  const Remote rightful = share(trusted, secret);
  must(share(other, decoy).read(ours));
  EXPECT_NE(other.active->next(ZAP_EVENT_READ_COMPLETE).status, ZAP_ERR_OK);
  other.active->next(ZAP_EVENT_DISCONNECTED);
  EXPECT_EQ(ours.view(), decoy.view());
  must(rightful.read(ours));
  EXPECT_EQ(trusted.active->next().status, ZAP_ERR_OK);
}

TEST_P(Conformance, BothSidesKnowTheOthersIdentityOnlyIfTheTransportDeclaresIt) {
  listener().on_request([](zap_ep_t ep, const zap_event&) {
    EXPECT_EQ(*zap_ep_peer_identity(ep) != 0, can(ZAP_CAP_IDENTITY));
  });
  const Pair pair(listener());
  EXPECT_STREQ(zap_ep_peer_identity(pair.active->ep()), zap_ep_peer_identity(pair.passive->ep()));
  EXPECT_STREQ(zap_ep_peer_identity(listener().ep()), "");
}

TEST_P(Conformance, APathIsAnAddressOnlyIfTheTransportDeclaresIt) {
  const Folder folder;
  const std::string path = transport() + ":" + folder.path() + "/socket";
  if (can(ZAP_CAP_PATHS)) {
    Listener server(path);
    EXPECT_EQ(server.address(), path);
    EXPECT_EQ(zap_ep_peer_addr(Pair(server).passive->ep()), path);
  } else {
    EXPECT_EQ(Peer(transport()).connect(path), ZAP_ERR_PARAMETER);
    EXPECT_THAT(zap_last_error(), HasSubstr("not a path"));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace libzap::test
