// What zapctl does to a user's files, and takes from them.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include <thread>

#include "support/file.hpp"
#include "support/shared_memory.hpp"
#include "test/service/daemon.hpp"

namespace libzap::test {
namespace {

namespace fs = std::filesystem;

Mapping map_file(const std::string& path) {
  const File file = File::open(path, O_RDWR);
  const std::size_t size = fs::file_size(path);
  return {mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0), size};
}

std::size_t bytes_read_by(const Process& process) {
  std::string name;
  std::size_t count = SIZE_MAX;
  std::ifstream(fmt::format("/proc/{}/io", process.pid())) >> name >> count;
  return count;
}

class Files : public testing::Test {
 protected:
  Files() { store_text(value_, "good"); }

  [[nodiscard]] std::string path(const std::string& name) const { return daemon_.path(name); }
  [[nodiscard]] Words read_to(const std::string& file) const {
    return daemon_.ctl({"read", "v", "-o", file});
  }
  [[nodiscard]] auto count_of_files() const {
    return std::distance(fs::directory_iterator(path("")), {});
  }

  Daemon daemon_{kOnSock,
                 "regions: [{name: r, size: 8M}, {name: v, size: 32M, versioned: true},"
                 " {name: unwritten, size: 1, versioned: true}]"};
  RegionClient client_ = daemon_.client();
  Region value_ = client_.open("v");
};

TEST_F(Files, AFailedReadLeavesItsTargetAsItWasAndNothingBesideIt) {
  const std::string file = daemon_.put("out", "precious");
  const auto before = count_of_files();
  for (const std::string& target : {file, path("new")}) {
    expect_failure(in_shell("ulimit -f 1024; \"$@\"", daemon_.ctl({"read", "r", "-o", target})), 1,
                   "File too large");
    expect_failure(daemon_.ctl({"read", "unwritten", "-o", target}), 1, "has no version yet");
  }
  expect_failure(daemon_.ctl({"verify", "unwritten", "/dev/null"}), 1, "has no version yet");
  EXPECT_EQ(slurp(file), "precious");
  EXPECT_EQ(count_of_files(), before);
}

TEST_F(Files, AReadKeepsAMappingOfTheOldFileAndItsModeAndAttributes) {
  const std::string file = daemon_.put("out", std::string(10'000, 'o'));
  chmod(file.c_str(), 0750);
  const bool has_attribute = setxattr(file.c_str(), "user.tag", "kept", 4, 0) == 0;
  const bool given_away = chown(file.c_str(), 65534, 65534) == 0;
  const Mapping old = map_file(file);
  expect_success(read_to(file));
  EXPECT_EQ(slurp(file), "good");
  EXPECT_EQ(std::count(old.data(), old.data() + old.size(), 'o'), 10'000);
  const struct stat status = File::open(file, O_RDONLY).status();
  EXPECT_EQ(status.st_mode & ALLPERMS, 0750U);
  EXPECT_EQ(status.st_uid == 65534 && status.st_gid == 65534, given_away);
  EXPECT_EQ(getxattr(file.c_str(), "user.tag", nullptr, 0) == 4, has_attribute);

  expect_success(in_shell("umask 027; \"$@\"", read_to(path("new"))));
  EXPECT_EQ(fs::status(path("new")).permissions(), fs::perms{0640});
}

TEST_F(Files, AReadWorksOnLinksPipesDevicesAndOpenFiles) {
  fs::create_symlink("absent", path("link"));
  for (int round = 0; round < 2; ++round) {
    expect_success(read_to(path("link")));
    EXPECT_TRUE(fs::is_symlink(path("link")));
    EXPECT_EQ(slurp(path("absent")), "good");
  }
  expect_success(read_to("/dev/null"));
  EXPECT_TRUE(fs::is_character_file("/dev/null"));
  EXPECT_EQ(expect_success(in_shell("\"$@\" | cat", read_to("/dev/stdout"))), "good");
  const std::string log = daemon_.put("log", "first ");
  expect_success(in_shell("\"$@\" >>" + log, read_to("/dev/stdout")));
  EXPECT_EQ(slurp(log), "first good");
  EXPECT_EQ(
      expect_success(in_shell("exec 7<>" + log + "; \"$@\" && cat <&7", read_to("/dev/fd/7"))),
      "good");
  expect_failure(read_to(path("")), 1, "Is a directory");
  expect_failure(read_to(path("no/such")), 1, "No such file");
  fs::create_symlink("loop", path("loop"));
  expect_failure(read_to(path("loop")), 1, "symbolic links");
}

// As a container has it.
TEST_F(Files, AFileThatIsAMountPointIsOverwrittenOnlyByAWholeRead) {
  if (Process({"/bin/sh", "-c", "unshare -rm true"}).wait() != 0) {
    GTEST_SKIP() << "it needs a mount namespace";
  }
  const std::string file = daemon_.put("out", "precious");
  const auto mounted = [&](const Words& command) {
    return in_shell("exec unshare -rm sh -c 'mount --bind $0 $0 && ulimit -f 1024 && \"$@\"' " +
                        file + " \"$@\"",
                    command);
  };
  EXPECT_EQ(Process(mounted(daemon_.ctl({"read", "r", "-o", file}))).wait(), 1);
  EXPECT_EQ(slurp(file), "precious");
  expect_success(mounted(read_to(file)));
  EXPECT_EQ(slurp(file), "good");
}

// The daemon is stopped while zapctl has read only the first few MiB, which it cannot get rid of.
TEST_F(Files, AFileThatChangesWhileItIsReadIsNotCommitted) {
  const std::string file = path("input");
  Mapping mapping;
  const std::vector<std::function<void()>> changes{
      [&] { fs::resize_file(file, kMiB); },
      [&] { File::open(file, O_WRONLY).write(region::bytes_of(std::string(32 * kMiB, 'B'))); },
      [&] {  // as "cp -p" does, and then it is given another name
        const auto time = fs::last_write_time(file);
        daemon_.put("input", std::string(32 * kMiB, 'B'));
        fs::last_write_time(file, time);
        fs::rename(daemon_.put("other", ""), file);
      },
      [&] { std::memset(mapping.data(), 'B', mapping.size()); }};
  for (const auto& change : changes) {
    for (bool in_time = false; !in_time;) {
      store_text(value_, "good");
      daemon_.put("input", std::string(32 * kMiB, 'A'));
      if (&change == &changes.back()) {  // pages that are already dirty change no time
        mapping = map_file(file);
        std::memset(mapping.data(), 'A', mapping.size());
      }
      std::this_thread::sleep_for(100ms);  // so that it has not only just been written
      const File input = File::open(file, O_RDONLY);
      fcntl(input.fd(), F_SETFD, 0);
      Process writer(in_shell(fmt::format("exec \"$@\" <&{}", input.fd()),
                              daemon_.ctl({"write", "v", "--timeout", "1m"})));
      while (lseek(input.fd(), 0, SEEK_CUR) == 0 && !writer.exited()) {
      }
      daemon_.process().pause();
      // It reads at most 4 MiB ahead of the daemon.
      in_time = std::cmp_less(lseek(input.fd(), 0, SEEK_CUR), 24 * kMiB) &&
                bytes_read_by(writer) < 32 * kMiB;
      change();
      daemon_.process().signal(SIGCONT);
      if (in_time) {
        expect_failure(writer, 1, "changed while it was being read; nothing was written");
        EXPECT_TRUE(load_text(value_) == "good");
      }
    }
  }
}

TEST_F(Files, AFileThatNeverRestsIsPublishedOnlyAsItWasAtOneTime) {
  const std::string file = daemon_.put("input", std::string(4 * kMiB, 0));
  const Mapping mapping = map_file(file);
  auto* words = reinterpret_cast<volatile std::uint64_t*>(mapping.data());
  constexpr std::size_t kLast = 4 * kMiB / sizeof *words - 1;
  Process publisher(daemon_.ctl({"publish", "p", file, "--every", "1ms"}));
  publisher.await("publishing");
  const Region region = client_.open("p");
  {
    // At any one time, the last word is the first or one less.
    const std::jthread counter([&](const std::stop_token& stop) {
      for (std::uint64_t count = 1; !stop.stop_requested(); ++count) {
        words[0] = count;
        words[kLast] = count;
      }
    });
    wait_for(
        [&] {
          if (const std::string text = load_text(region); !text.empty()) {
            EXPECT_LE(load<std::uint64_t>(region::bytes_of(text), 8 * kLast),
                      load<std::uint64_t>(region::bytes_of(text), 0));
          }
          return HasFailure() || publisher.err().find("keeps changing") != std::string::npos;
        },
        "the warning");
  }
  await_state(client_, "p", slurp(file));
}

TEST_F(Files, APipeIsNotPublishedAndNorIsAFileThatIsAboutToBeFilled) {
  mkfifo(path("fifo").c_str(), S_IRWXU);
  expect_failure(daemon_.ctl({"publish", "p", path("fifo")}), 2, "cannot be read again");
  expect_failure(in_shell("true | \"$@\"", daemon_.ctl({"publish", "p", "/dev/stdin"})), 2,
                 "cannot be read again");

  const std::string file = daemon_.put("input", "old");
  Process publisher(daemon_.ctl({"publish", "p", file, "--every", "5ms"}));
  publisher.await("publishing");
  await_state(client_, "p", "old");
  const File refill = File::open(file, O_WRONLY | O_TRUNC);
  publisher.await("keeps changing");
  EXPECT_EQ(load_text(client_.open("p")), "old");
  refill.write(region::bytes_of("new"));
  await_state(client_, "p", "new");
}

TEST_F(Files, WhatIsMeantForAClosedStreamGoesNowhereElse) {
  expect_failure(in_shell("\"$@\" >&-", daemon_.ctl({"read", "v"})), 1, "Bad file descriptor");
  expect_failure(in_shell("\"$@\" <&-", daemon_.ctl({"write", "v"})), 1, "Bad file descriptor");
  expect_success(in_shell("\"$@\" 2>&-", daemon_.ctl({"write", "v", daemon_.put("file", "new")})));
  EXPECT_EQ(load_text(value_), "new");
}

TEST_F(Files, FilesOfTheKernelAndOneThatIsAtRestAreTaken) {
  for (const char* file : {"/proc/meminfo", "/sys/class/net/lo/statistics/rx_bytes"}) {
    expect_success(daemon_.ctl({"write", "v", file}));
    EXPECT_THAT(load_text(value_), testing::EndsWith("\n"));
  }
  const std::string file = daemon_.put("input", "open");
  const File writer = File::open(file, O_WRONLY);
  expect_success(daemon_.ctl({"write", "v", file}));
  EXPECT_EQ(load_text(value_), "open");
}

TEST_F(Files, AnEmptyStreamReplacesNoVersionUnlessThatIsAskedFor) {
  const Words write = daemon_.ctl({"write", "v"});
  const std::string empty = daemon_.put("empty", "");
  for (const std::string& line : Words{"true | \"$@\"", "\"$@\" <(true)", "\"$@\" <" + empty}) {
    expect_failure(in_shell(line, write), 1, "is empty, so nothing was written; give --length 0");
  }
  EXPECT_EQ(load_text(value_), "good");
  expect_success(in_shell("true | \"$@\" --length 0", write));
  EXPECT_EQ(load_text(value_), "");
  EXPECT_EQ(daemon_.ask({"write", "v", empty})["generation"], 3);
}

TEST_F(Files, WithALengthAnyOtherInputChangesNothing) {
  const std::string file = daemon_.put("input", "12345");
  for (const std::string name : {"v", "r"}) {
    const auto content = [&] {
      return name == "v" ? load_text(value_) : read_text(client_.open("r"), 0, 5);
    };
    const std::string before = content();
    for (const std::string& line : Words{"cat " + file + " | \"$@\"", "\"$@\" " + file}) {
      const auto write = [&](const char* length) {
        return in_shell(line, daemon_.ctl({"write", name, "--length", length}));
      };
      expect_failure(write("6"), 1, "has 5 bytes, and --length is 6; nothing was written");
      expect_failure(write("4"), 1, "has more bytes, and --length is 4; nothing was written");
      EXPECT_EQ(content(), before);
    }
    expect_success(
        in_shell("cat " + file + " | \"$@\"", daemon_.ctl({"write", name, "--length", "5"})));
    EXPECT_EQ(content(), "12345");
  }
}

TEST(ParallelWrite, ALargeFileArrivesWholeFromWhereItsDescriptorStands) {
  const Daemon daemon(kOnShm,
                      "regions: [{name: r, size: 10M}, {name: v, size: 10M, versioned: true}]");
  const std::string content = noise(9 * kMiB + 12345);
  const std::string file = daemon.put("input", content);
  const RegionClient client = daemon.client();
  EXPECT_EQ(daemon.ask({"write", "r", file, "--offset", "7"})["bytes"], content.size());
  EXPECT_TRUE(read_text(client.open("r"), 7, content.size() + 1) == content + '\0');
  expect_success(
      in_shell("{ head -c 5 >/dev/null; \"$@\"; } <" + file, daemon.ctl({"write", "v"})));
  EXPECT_TRUE(load_text(client.open("v")) == content.substr(5));
}

TEST(Verify, ADifferenceEarlyInALargeVersionIsReportedAsOne) {
  const Daemon daemon(kOnSock, "regions: {name: v, size: 8M, versioned: true}");
  expect_success(daemon.ctl({"write", "v", daemon.put("one", noise(8 * kMiB, 1))}));
  const std::string other = daemon.put("other", std::string(8 * kMiB, 0));
  for (int count = 0; count < 5; ++count) {
    expect_failure(daemon.ctl({"verify", "v", other}), 1, "differs from");
  }
}

}  // namespace
}  // namespace libzap::test
