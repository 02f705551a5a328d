// zapctl, as a client of zapd.
#include <thread>

#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

// Each MiB differs from every other.
void write_stamped_file(const std::string& path, std::size_t size) {
  std::ofstream file(path);
  std::string piece = noise(kMiB);
  for (std::size_t index = 0; index < size / kMiB; ++index) {
    file << piece.replace(0, 16, noise(16, index + 2));
  }
}

// A sanitizer's own memory would hide zapctl's.
TEST(Zapctl, AHugeFileWrittenOverOneTransportVerifiesOverEachOtherInLittleMemory) {
  const bool sanitized = is_sanitized();
  const std::size_t size = sanitized ? 8 * kMiB : 2048 * kMiB;
  const Credentials credentials;
  Words addresses;
  for (const std::string& transport : built_transports()) {
    if (transport != "rdma") {  // which is among the two-host tests
      addresses.push_back(transport + ":127.0.0.1:0");
    }
  }
  const Daemon daemon(addresses, fmt::format("limits: {{memory: 3GiB}}\n"
                                             "regions: {{name: r, size: {}}}",
                                             size + 8));
  write_stamped_file(daemon.path("file"), size);
  const auto run = [&](const std::string& command, std::size_t via, std::size_t offset) {
    Process zapctl({"zapctl", command, "r", daemon.path("file"), "--offset", std::to_string(offset),
                    "-x", daemon.address(via)});
    std::size_t most = 0;
    for (auto left = kPatience / 10ms; left > 0 && !zapctl.exited(); --left) {
      most = std::max(most, zapctl.private_bytes());
      std::this_thread::sleep_for(10ms);
    }
    EXPECT_EQ(zapctl.wait(), 0) << zapctl.err();
    EXPECT_TRUE(sanitized || (most > 0 && most < 64 * kMiB)) << most << " on " << addresses[via];
  };
  for (std::size_t writer = 0; writer < addresses.size(); ++writer) {
    run("write", writer, writer);  // at a new offset, so that the last one's data will not do
    for (std::size_t reader = 0; reader < addresses.size(); ++reader) {
      if (reader != writer) {
        run("verify", reader, writer);
      }
    }
  }
}

TEST(Zapctl, AFileThatIsTooLargeChangesNothingAndAPipeStopsAtTheEnd) {
  const Daemon daemon(kOnSock, "regions: {name: r, size: 3000000}");
  const std::string data = noise(3'000'000);
  const std::string file = daemon.put("file", data);
  const Words shifted = daemon.ctl({"write", "r", "--offset", "1"});
  const auto content = [&] {
    expect_success(daemon.ctl({"read", "r", "-o", daemon.path("copy")}));
    return slurp(daemon.path("copy"));
  };
  expect_failure(shifted + Words{file}, 1, "room for 2999999 from offset 1; nothing was written");
  expect_failure(in_shell("\"$@\" <" + file, shifted), 1, "nothing was written");
  expect_failure(daemon.ctl({"write", "r", file, "--sync"}), 1, "not persistent");
  expect_failure(daemon.ctl({"write", "r", file, "--offset", "1G"}), 1, "lies outside");
  expect_failure(daemon.ctl({"write", "r", daemon.path("absent")}), 1, "No such file");
  EXPECT_TRUE(content() == std::string(data.size(), 0));

  expect_failure(in_shell("cat " + file + " | \"$@\"", shifted), 1, "wrote 2999999 bytes");
  EXPECT_TRUE(content() == '\0' + data.substr(0, data.size() - 1));
  const Words exact = in_shell("cat " + file + " | \"$@\"", daemon.ctl({"write", "r", "--json"}));
  EXPECT_EQ(json::parse(expect_success(exact))["bytes"], data.size());
  EXPECT_TRUE(content() == data);
}

TEST(Zapctl, VerifyNamesTheFirstOffsetThatDiffers) {
  const Daemon daemon(kOnSock, "regions: {name: r, size: 3M}");
  std::string data = noise(3 * kMiB);
  const std::string file = daemon.put("file", data);
  expect_success(daemon.ctl({"write", "r", file}));
  daemon.put("file", data.substr(5, 100));
  EXPECT_EQ(daemon.ask({"verify", "r", file, "--offset", "5"})["bytes"], 100);
  daemon.put("file", data + "x");
  expect_failure(daemon.ctl({"verify", "r", file}), 1, "offset 3145728: the region ends");
  ++data[2'000'000];
  ++data.back();
  daemon.put("file", data);
  expect_failure(daemon.ctl({"verify", "r", file}), 1, "offset 2000000");
  expect_failure(in_shell("cat " + file + " 2>&- | \"$@\"", daemon.ctl({"verify", "r", "-"})), 1,
                 "offset 2000000");
}

TEST(Zapctl, ReadGivesBytesJsonOrAHexDump) {
  const Daemon daemon(kOnSock, "regions: {name: r, size: 70}");
  const std::string file = daemon.put("file", "Hello\n");
  expect_success(daemon.ctl({"write", "r", file}));
  EXPECT_EQ(expect_success(daemon.ctl({"read", "r", "--offset", "1", "--length", "4"})), "ello");
  EXPECT_EQ(daemon.ask({"read", "r", "--length", "2"})["hex"], "4865");
  EXPECT_EQ(expect_success(in_shell("script -qec \"$*\" /dev/null </dev/null",
                                    daemon.ctl({"read", "r", "--hex"}))),
            "00000000  48 65 6c 6c 6f 0a 00 00  00 00 00 00 00 00 00 00  |Hello...........|\r\n"
            "00000010  00 00 00 00 00 00 00 00  00 00 00 00 00 00 00 00  |................|\r\n"
            "*\r\n"
            "00000040  00 00 00 00 00 00                                 |......|\r\n"
            "00000046\r\n");
  expect_failure(daemon.ctl({"read", "r", "--length", "71", "-o", file}), 1, "outside 'r'");
  expect_failure(daemon.ctl({"read", "absent", "-o", file}), 1, "no region 'absent'");
  EXPECT_EQ(slurp(file), "Hello\n");
  expect_failure(daemon.ctl({"read", "r", "-o", "/dev/full"}), 1, "No space left");
}

TEST(Zapctl, OnlyATerminalIsShownProgress) {
  const Daemon daemon(kOnSock, "regions: {name: r, size: 8M}");
  // The pipe takes nothing for a while after the first byte, so the transfer is a long one.
  const std::string slowly = "$* | (head -c1; sleep 0.5; cat) >/dev/null";
  const Words read = daemon.ctl({"read", "r"});
  EXPECT_THAT(expect_success(in_shell("script -qec \"" + slowly + "\" /dev/null </dev/null", read)),
              HasSubstr("] " + std::string(" 12%  1 MiB of 8 MiB")));
  Process piped(in_shell(slowly, read));
  EXPECT_EQ(piped.wait(), 0);
  EXPECT_EQ(piped.err(), "");
}

TEST(Zapctl, AtomicPrintsThePreviousValue) {
  const Daemon daemon(kOnSock);
  const Words word{"atomic", "default", "--offset", "8"};
  EXPECT_EQ(expect_success(daemon.ctl(word + Words{"--add", "0x10"})), "0\n");
  EXPECT_EQ(expect_success(daemon.ctl(word + Words{"--add", "-17"})), "16\n");
  EXPECT_EQ(daemon.ask(word + Words{"--cas", "1", "2"})["swapped"], false);
  EXPECT_EQ(expect_success(daemon.ctl(word + Words{"--cas", "-1", "7"})), "18446744073709551615\n");
  expect_failure(daemon.ctl(word), 2, "--add");
  expect_failure(daemon.ctl(word + Words{"--add", "1", "--add", "2"}), 2, "--add");
  expect_failure(daemon.ctl(word + Words{"--add", "18446744073709551616"}), 2, "64-bit");
  expect_failure(daemon.ctl({"atomic", "default", "--offset", "3", "--add", "1"}), 2, "multiple");
  EXPECT_EQ(daemon.ask(word + Words{"--add", "0"})["previous"], 7);
}

TEST(Zapctl, ItListsDescribesAndReports) {
  const Daemon daemon(kOnSock, "state_dir: state");
  EXPECT_EQ(daemon.ask({"create", "naïve", "--size", "2k", "--persist"})["created"], true);
  EXPECT_THAT(expect_success(daemon.ctl({"ls"})),
              testing::StartsWith("name     size   versioned  persist  access  checkpoint\n"
                                  "default  1 MiB  false      false    write   -\n"
                                  "naïve    2 KiB  false      true     write   20"));
  EXPECT_THAT(expect_success(daemon.ctl({"stat", "naïve"})), HasSubstr("size: 2048\n"));
  EXPECT_EQ(daemon.ask({"sync", "naïve"})["synced"], true);
  const json status = daemon.ask({"status"});
  EXPECT_EQ(status["listeners"][0]["address"], daemon.address());
  EXPECT_EQ(status["clients"][0]["identity"], "owner");
  EXPECT_EQ(status["memory"], kMiB + 2048);
  EXPECT_THAT(expect_success(daemon.ctl({"status"})), HasSubstr("calls_per_s"));

  expect_failure(daemon.ctl({"rm", "default"}), 1, "cannot be removed");
  expect_failure(daemon.ctl({"sync", "default"}), 1, "not persistent");
  expect_failure(daemon.ctl({"create", "a\tb", "--size", "1"}), 2, "control character");
  expect_failure(daemon.ctl({"create", "\xff", "--size", "1"}), 2, "UTF-8");
  expect_failure(daemon.ctl({"create", std::string(256, 'x'), "--size", "1"}), 2, "255");
  const std::string closed = Listener("shm:localhost:0").address();
  expect_failure({"zapctl", "ls", "-x", closed}, 3, "Connection refused");
  Process falling({"zapctl", "ls", "-x", closed, "-x", daemon.address()});
  EXPECT_EQ(falling.wait(), 0);
  EXPECT_THAT(falling.err(), HasSubstr("falling back to " + daemon.address()));
}

TEST(Zapctl, TheEnvironmentGivesOnlyDefaults) {
  const Daemon first(kOnSock, "auth: {keys: {a: a.key}, admins: a}");
  const Daemon second(kOnSock, "auth: {keys: {b: b.key}, admins: b}");
  const Setting address("ZAP_ADDR", first.address());
  const Setting identity("ZAP_IDENTITY", "a");
  const Setting key("ZAP_KEY_FILE", first.path("a.key"));
  expect_success(second.ctl({"create", "r", "--size", "1"}, "b"));
  EXPECT_EQ(expect_success({"zapctl", "ls", "--names"}), "default\n");
  EXPECT_EQ(expect_success(second.ctl({"ls", "--names"}, "b")), "default\nr\n");
}

TEST(Zapctl, KeygenMakesAPrivateFileAndNeverReplacesOne) {
  const Daemon place;
  const std::string file = place.path("new");
  expect_success(in_shell("umask 0; \"$@\"", {"zapctl", "keygen", file}));
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms{0600});
  const std::string key = slurp(file);
  expect_failure({"zapctl", "keygen", file}, 1, "File exists");
  EXPECT_EQ(slurp(file), key);
  expect_success({"zapctl", "keygen", place.path("other")});
  EXPECT_NE(slurp(place.path("other")), key);
}

TEST(Zapctl, BashCompletesCommandsOptionsAndRegions) {
  const Daemon daemon(kOnSock, "regions: [{name: a b, size: 1}, {name: $(id), size: 1}]");
  const auto complete = [](const std::string& line) {
    return expect_success(in_shell(
        "source " + source_path("etc/zapctl.bash") +
            "; COMP_LINE=$2 COMP_POINT=${#2};"
            "read -ra COMP_WORDS <<<\"${2//:/ : }\"; [[ $2 != *' ' ]] || COMP_WORDS+=('');"
            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _zapctl \"$1\"; echo \"${COMPREPLY[*]}\"",
        {"zapctl", "zapctl " + line}));
  };
  EXPECT_EQ(complete("st"), "stat status\n");
  EXPECT_EQ(complete("write r --s"), "--sync\n");
  EXPECT_EQ(complete("ls --poll "), "sleep adaptive busy\n");
  EXPECT_EQ(complete("read -x " + daemon.address() + " "), "\\$\\(id\\) a\\ b default\n");
  EXPECT_EQ(complete("read -x " + daemon.address() + " --json d"), "default\n");
}

}  // namespace
}  // namespace libzap::test
