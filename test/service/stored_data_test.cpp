// What keeps persistent data safe from a full disk, and from an operator's slips.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include "support/file.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

const std::string kState = "state_dir: state\n";

// Under it the rings of shm fail too, so these tests use sock.
void limit_files(const Daemon& daemon, rlim_t size) {
  const rlimit limit{size, RLIM_INFINITY};
  ASSERT_EQ(prlimit(daemon.process().pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
}

std::string check(const Daemon& daemon) {
  Process process(daemon.command() + Words{"--check"});
  EXPECT_EQ(process.wait(), 0) << process.err();
  return process.err();
}

TEST(StoredData, AfterAFailedLastCheckpointItServesReadsUntilOneWorks) {
  Daemon daemon(kOnSock, kState + "metrics: 127.0.0.1:0");
  const RegionClient client = daemon.client();
  const std::string data = noise(kMiB);
  client.create("r", kMiB, {.persist = true});
  client.create("v", kMiB, {.persist = true, .versioned = true});
  client.create("unwanted", kMiB, {.persist = true});
  const Region raw = client.open("r");
  Region versioned = client.open("v");
  write_text(raw, 0, data);
  store_text(versioned, data);
  write_text(client.open("unwanted"), 0, data);
  client.create("unchanged", kMiB, {.persist = true});  // which is no reason to stay up
  write_text(client.open("unchanged"), 0, data);
  client.open("unchanged").sync();

  limit_files(daemon, 64 * kKiB);
  daemon.process().signal(SIGTERM);
  daemon.process().await("3 of the last checkpoints failed, so zapd stays up");
  for (const char* name : {"r", "v"}) {
    expect_success(daemon.ctl({"verify", name, daemon.put("data", data)}));
    expect_failure(daemon.ctl({"write", name, daemon.path("data")}), 1, "serves only reads");
  }
  expect_error([&] { write_text(raw, 0, "x"); }, ZAP_ERR_BUSY, "serves only reads");
  expect_failure({"zapd", "-m", "writer", "-x", daemon.address()}, 4, "right to write");
  expect_failure(daemon.ctl({"create", "new", "--size", "1"}), 1, "serves only reads");
  client.remove("unwanted");
  EXPECT_THAT(daemon.get("/healthz"), HasSubstr("File too large"));

  limit_files(daemon, RLIM_INFINITY);
  EXPECT_EQ(daemon.process().wait(), 0) << daemon.process().err();
  daemon.start();
  EXPECT_TRUE(read_text(raw, 0, kMiB) == data);
  EXPECT_EQ(versioned.peek().generation, 1U);
  EXPECT_EQ(client.list().size(), 4U);
}

class DeclaredLater : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(By, DeclaredLater, testing::Values("reload", "restart", "new_folder"),
                         [](const auto& each) { return each.param; });

TEST_P(DeclaredLater, ARegionThatIsDeclaredPersistentKeepsItsContent) {
  Daemon daemon(kOnShm, GetParam() == "new_folder" ? "" : kState);
  const RegionClient client = daemon.client();
  client.create("r", 100);
  client.create("v", 100, {.versioned = true});
  write_text(client.open("r"), 0, "DATA");
  Region versioned = client.open("v");
  store_text(versioned, "DATA");
  const std::string declared = kState +
                               "regions: [{name: r, size: 100, persist: true},"
                               " {name: v, size: 100, persist: true, versioned: true}]";
  if (GetParam() == "restart") {
    daemon.configure(declared);
    daemon.restart();
  } else {
    daemon.reload(declared);
    daemon.restart(SIGKILL);
  }
  EXPECT_EQ(read_text(client.open("r"), 0, 4), "DATA");
  EXPECT_EQ(load_text(versioned), "DATA");
}

TEST(StoredData, ADeclarationThatCannotKeepTheContentIsRefusedAndALargerOneKeepsIt) {
  Daemon daemon(kOnShm, kState);
  daemon.client().create("r", 100);
  write_text(daemon.client().open("r"), 96, "DATA");
  const std::string start = kState + "regions: {name: r, persist: true, ";
  daemon.reload(start + "size: 99}", "keeps its content only with");
  daemon.reload(start + "size: 100, versioned: true}", "keeps its content only with");
  daemon.reload(start + "size: 200}", "keeps its size and kind until a restart");
  daemon.restart(SIGKILL);
  EXPECT_EQ(read_text(daemon.client().open("r"), 96, 104), "DATA" + std::string(100, 0));
}

TEST(StoredData, AStopWaitsForADeclarationThatCanKeepTheContentAndIgnoresOtherSlips) {
  Daemon daemon(kOnShm, kState);
  daemon.client().create("r", 100);
  write_text(daemon.client().open("r"), 96, "DATA");
  const std::string start = kState + "regions: {name: r, persist: true, ";
  daemon.configure(start + "size: 99}");
  daemon.process().signal(SIGTERM);
  daemon.process().await("keeps its content only with");
  daemon.process().await("so zapd stays up");
  daemon.configure("log_levl: info\n" + start + "size: 100}");
  EXPECT_EQ(daemon.process().wait(), 0);
  daemon.configure(start + "size: 100}");
  daemon.start();
  EXPECT_EQ(read_text(daemon.client().open("r"), 96, 4), "DATA");
}

TEST(StoredData, ACheckpointKeepsTheModeOwnerAttributesAndPlaceOfTheOneBefore) {
  const Daemon daemon(kOnShm, kState);
  const RegionClient client = daemon.client();
  client.create("r", 100, {.persist = true});
  const std::string link = daemon.stored("r");
  const std::string file = daemon.path("elsewhere");
  EXPECT_EQ(fs::status(link).permissions(), fs::perms{0600});
  fs::rename(link, file);
  fs::create_symlink(file, link);
  chmod(file.c_str(), 0640);
  const bool has_attribute = setxattr(file.c_str(), "user.backup", "daily", 5, 0) == 0;
  const bool given_away = chown(file.c_str(), 65534, 65534) == 0;

  write_text(client.open("r"), 0, "DATA");
  client.open("r").sync();
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_THAT(slurp(file), HasSubstr("DATA"));
  const struct stat status = File::open(file, O_RDONLY).status();
  EXPECT_EQ(status.st_mode & ALLPERMS, 0640U);
  EXPECT_EQ(status.st_uid == 65534 && status.st_gid == 65534, given_away);
  EXPECT_EQ(getxattr(file.c_str(), "user.backup", nullptr, 0) == 5, has_attribute);
  client.remove("r");
  EXPECT_FALSE(fs::exists(file) || fs::is_symlink(link));
}

TEST(StoredData, ACheckFindsDamagedData) {
  Daemon daemon(kOnShm, kState);
  daemon.client().create("r", kMiB, {.persist = true});
  write_text(daemon.client().open("r"), 0, noise(kMiB));
  daemon.stop();
  EXPECT_EQ(check(daemon), "");
  std::fstream(daemon.stored("r")).seekp(1'000'000) << "XXXX";
  expect_failure(daemon.command() + Words{"--check"}, 1, "is damaged: its data");
}

TEST(StoredData, ACheckWarnsOfOrphans) {
  Daemon daemon(kOnShm, kState + "regions: {name: weights, size: 1, persist: true}");
  daemon.client().create("made", 1, {.persist = true});
  daemon.stop();
  EXPECT_EQ(check(daemon), "");
  daemon.configure(kState + "regions: {name: wieghts, size: 1, persist: true}");
  EXPECT_THAT(check(daemon), testing::AllOf(HasSubstr(daemon.stored("weights") + "' is orphaned"),
                                            Not(HasSubstr("made"))));
  daemon.configure(kState + "auth:");
  EXPECT_THAT(check(daemon), HasSubstr("'made' is not declared, and no client can reach it"));
}

TEST(StoredData, ACheckWarnsOfIdentitiesThatNothingCanProve) {
  const Certificates certificates;
  const Daemon daemon;
  const auto warnings = [&](const std::string& listen, const std::string& readers) {
    daemon.configure(
        fmt::format("listen: '{}'\nauth: {{keys: {{alice: alice.key}}}}\n"
                    "regions: {{name: r, size: 1, read: [{}]}}",
                    listen, readers));
    return check(daemon);
  };
  const std::string tls = "tls:127.0.0.1:0" + certificates.of("server");
  EXPECT_EQ(warnings(kOnShm[0], "alice, 'al*', '*', 'user:root', 'user:1234', 'user:b*'"), "");
  EXPECT_EQ(warnings(tls + certificates.ca(), "alcie"), "");
  EXPECT_THAT(warnings(tls, "alcie"), HasSubstr("zapd.yaml:3: the region 'r' names 'alcie'"));
  EXPECT_THAT(warnings(kOnSock[0], "'user:root'"), HasSubstr("only shm names users"));
  EXPECT_THAT(warnings(kOnShm[0], "'user:no-such-user'"), HasSubstr("has no such user"));
  EXPECT_THAT(warnings(kOnShm[0], "anonymous"), HasSubstr("'anonymous: true'"));
}

}  // namespace
}  // namespace libzap::test
