// Changing keys and revoking certificates while clients are connected.
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

std::string accepting(const std::string& keys) {
  return "auth: {keys: {boss: boss.key, ann: [ " + keys + " ]}, admins: [boss, ann]}";
}

TEST_P(Regions, AKeyIsRotatedWithoutAFailedCall) {
  Daemon daemon({any_port()}, accepting("old.key"));
  fs::copy_file(daemon.path("old.key"), daemon.path("ann.key"));
  const RegionClient ann = daemon.client("ann");
  const Region region = ann.open("default");
  const Process publisher(
      daemon.ctl({"publish", "feed", daemon.put("file", "one"), "--every", "50ms"}, "ann"));
  await_state(ann, "feed", "one");

  daemon.reload(accepting("new.key, old.key"));
  expect_success(daemon.ctl({"ls"}, "ann"));
  fs::copy_file(daemon.path("new.key"), daemon.path("ann.key"),
                fs::copy_options::overwrite_existing);
  expect_success(daemon.ctl({"ls"}, "ann"));
  write_text(region, 0, "before");
  daemon.reload(accepting("new.key"));
  EXPECT_EQ(read_text(region, 0, 6), "before");
  daemon.put("file", "two");
  await_state(ann, "feed", "two");
  expect_failure(daemon.ctl({"ls", "--identity", "ann", "--key-file", daemon.path("old.key")}), 4,
                 "not the key");
}

void revoke(const Certificates& certificates, const std::string& name) {
  expect_success({source_path("scripts/make-certs"), certificates.file(""), "--revoke", name});
}

TEST(Revocation, ARevokedCertificateLosesItsConnectionAndTheOthersGoOn) {
  const Certificates certificates({"--client", "ann", "--client", "bob"});
  const std::string yaml =
      fmt::format("tls: {{cert: {}, key: {}, ca: {}, crl: {}}}\nauth: {{admins: '*'}}",
                  certificates.file("server.pem"), certificates.file("server.key"),
                  certificates.file("ca.pem"), certificates.file("crl.pem"));
  Daemon daemon({}, "listen: tls:127.0.0.1:0\n" + yaml);
  daemon.start();
  const auto as = [&](const char* name) {
    return daemon.address() + certificates.ca() + certificates.of(name);
  };
  const RegionClient ann(as("ann"));
  const RegionClient bob(as("bob"));
  const Region hers = ann.open("default");
  const Region his = bob.open("default");

  revoke(certificates, "bob");
  revoke(certificates, "bob");
  daemon.reload("listen: tls:127.0.0.1:0\n" + yaml);
  expect_error([&] { write_text(his, 0, "bob"); }, ZAP_ERR_REMOTE_PERMISSION,
               "it has been revoked");
  write_text(hers, 0, "ann");
  daemon.restart_in_place();
  expect_failure({"zapctl", "ls", "-x", as("bob")}, 4, "it has been revoked");

  revoke(certificates, "server");
  expect_failure({"zapctl", "ls", "-x", as("ann") + ",crl=" + certificates.file("crl.pem")}, 4,
                 "the server's certificate has been revoked");
  expect_failure({"zapctl", "ls", "-x", as("ann") + ",crl=" + certificates.file("ca.pem")}, 2,
                 "as a revocation list");
}

}  // namespace
}  // namespace libzap::test
