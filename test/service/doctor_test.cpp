// zapctl's word on a path to a daemon, and on a transfer that the path has cut short.
#include <fcntl.h>

#include "support/file.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

const std::string kKeys = R"(
auth: {keys: {admin: admin.key, reader: reader.key}, admins: admin}
regions: {name: r, size: 100, read: reader}
)";

void expect_fault(Words command, const std::string& text) {
  Process doctor(std::move(command));
  EXPECT_EQ(doctor.wait(), 1);
  EXPECT_THAT(doctor.out(), testing::AllOf(HasSubstr(text), HasSubstr("Remedy: ")));
}

TEST(Doctor, WithAKeyItLogsInAndReadsAndAThoroughOneNeedsAnAdmins) {
  const Daemon daemon(kOnSock, kKeys);
  EXPECT_THAT(expect_success(daemon.ctl({"doctor"}, "reader")), HasSubstr("reading 'r'"));
  expect_fault(
      daemon.ctl({"doctor", "--identity", "admin", "--key-file", daemon.path("reader.key")}),
      "not the key of 'admin'");
  expect_fault(daemon.ctl({"doctor", "--thorough"}, "reader"), "needs an admin's");
  expect_failure({"zapctl", "doctor", "--thorough"}, 2, "give an address");

  const Setting timeout("ZAP_PEER_TIMEOUT", "2s");
  EXPECT_EQ(daemon.ask({"doctor", "--thorough"}, "admin")["notes"].size(), 9U);
  EXPECT_EQ(daemon.client("admin").list().size(), 2U);
}

TEST(Doctor, AConnectionThatEndsInTheSilenceIsAFaultThoughTheClientMendsIt) {
  Daemon daemon(kOnShm);
  const Setting timeout("ZAP_PEER_TIMEOUT", "2s");
  Process doctor(daemon.ctl({"doctor", "--thorough"}));
  wait_for([&] { return doctor.out().find("collect a buffer") != std::string::npos; }, "silence");
  doctor.pause();
  daemon.restart();
  doctor.signal(SIGCONT);
  EXPECT_EQ(doctor.wait(), 1);
  EXPECT_THAT(doctor.out(), HasSubstr("3 s of silence failed: the connection with"));
}

TEST(Zapctl, AWriteThatFailsSaysHowMuchHasArrivedAndAVerifyThatItCouldNotReach) {
  Daemon daemon(kOnSock);
  const RegionClient client = daemon.client();
  client.create("r", 64 * kMiB);
  const std::string half = daemon.put("half", std::string(8 * kMiB, 'A'));
  const std::string feed = fmt::format(
      "{{ cat {0}; echo fed >&2; while [ -e {0} ]; do sleep 0.01; done; head -c 8M /dev/zero; }} "
      "| \"$@\" --timeout 2s",
      half);
  Process writer(in_shell(feed, daemon.ctl({"write", "r", "--offset", "100", "--json"})));
  writer.await("fed");
  wait_for([&] { return read_text(client.open("r"), 100 + 8 * kMiB - 1, 1) == "A"; }, "the half");
  Process verifier(in_shell(feed + " /dev/stdin", daemon.ctl({"verify", "r", "--offset", "100"})));
  verifier.await("fed");
  daemon.stop();
  std::filesystem::remove(half);

  EXPECT_EQ(verifier.wait(), 3) << verifier.err();
  EXPECT_EQ(writer.wait(), 3);
  const std::uint64_t known = json::parse(writer.out())["bytes"];
  EXPECT_THAT(known, testing::AllOf(testing::Ge(4 * kMiB), testing::Le(8 * kMiB)));
  EXPECT_THAT(writer.err(),
              HasSubstr(fmt::format("the first {} bytes are written, unless the daemon has crashed "
                                    "since, and 'r' may have old or new bytes from offset {} on",
                                    known, known + 100)));
}

TEST(Zapctl, ATransferOfAVersionStartsAgainOnANewConnectionUnlessItHasAPipe) {
  Daemon daemon(kOnSock, "state_dir: state");
  daemon.client().create("v", 32 * kMiB, {.persist = true, .versioned = true});
  const std::string path = daemon.put("input", noise(32 * kMiB));
  for (const char* command : {"write", "verify"}) {
    for (bool in_time = false; !in_time;) {
      const File input = File::open(path, O_RDONLY);
      fcntl(input.fd(), F_SETFD, 0);
      Process transfer(in_shell(fmt::format("exec \"$@\" <&{}", input.fd()),
                                daemon.ctl({command, "v", "-", "--timeout", "1m"})));
      while (lseek(input.fd(), 0, SEEK_CUR) == 0 && !transfer.exited()) {
      }
      daemon.process().pause();
      in_time = std::cmp_less(lseek(input.fd(), 0, SEEK_CUR), 24 * kMiB);
      in_time ? daemon.restart(SIGKILL) : daemon.process().signal(SIGCONT);
      EXPECT_EQ(transfer.wait(), 0) << transfer.err();
      EXPECT_EQ(transfer.err().find("connected again") != std::string::npos, in_time);
      expect_success(daemon.ctl({"sync", "v"}));
    }
  }

  Process piped(in_shell(fmt::format("{{ head -c 8M {0}; echo fed >&2; while [ -e {0} ]; do sleep "
                                     "0.01; done; head -c 8M /dev/zero; }} | \"$@\"",
                                     path),
                         daemon.ctl({"write", "v"})));
  piped.await("fed");
  daemon.restart();
  std::filesystem::remove(path);
  EXPECT_EQ(piped.wait(), 3) << piped.err();
  EXPECT_TRUE(load_text(daemon.client().open("v")) == noise(32 * kMiB));
}

}  // namespace
}  // namespace libzap::test
