#include "support/host_memory.hpp"

#include <fstream>

#include "test/harness/folder.hpp"

namespace libzap::test {
namespace {

TEST(AvailableMemory, ItIsTheLeastThatTheHostAndEachEnclosingGroupAllow) {
  const Folder root;
  const auto put = [&](const std::string& name, const std::string& content) {
    const std::filesystem::path file = root.path() + "/" + name;
    create_directories(file.parent_path());
    std::ofstream(file) << content;
  };
  EXPECT_EQ(available_memory(root.path()), UINT64_MAX);
  put("proc/meminfo", "MemTotal: 99 kB\nMemAvailable: 8 kB\nSwapFree: 2 kB\n");
  EXPECT_EQ(available_memory(root.path()), 10240U);
  EXPECT_EQ(total_memory(root.path()), 99U * 1024);

  put("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  put("sys/fs/cgroup/job/step/memory.max", "max\n");
  put("sys/fs/cgroup/job/memory.max", "9000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 5000\nshmem 500\n");
  EXPECT_EQ(available_memory(root.path()), 7500U);

  put("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
  put("sys/fs/cgroup/memory/old/memory.stat", "shmem 1\ntotal_rss 1000\ntotal_shmem 1\n");
  EXPECT_EQ(available_memory(root.path()), 3999U);
  EXPECT_EQ(total_memory(root.path()), 5000U);
}

}  // namespace
}  // namespace libzap::test
