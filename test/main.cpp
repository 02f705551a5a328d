#include <gmock/gmock.h>
#include <sys/prctl.h>
#include <zap/zap.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string>

#include "test/harness/environment.hpp"
#include "test/harness/folder.hpp"

namespace {

// GCC 12's leak checker passes over a running thread that has the number of an ended one, and
// reports all that the thread keeps for reuse. Numbers come round in the course of a long run.
class StopsIoThreads : public testing::Environment {
 public:
  void TearDown() override {
    const std::unique_ptr<zap_thrstat_result, decltype(&zap_thrstat_free_result)> threads(
        zap_thrstat_get_result(1), zap_thrstat_free_result);
    ASSERT_NE(threads, nullptr);
    for (const auto& thread :
         std::span(&threads->entries[0], static_cast<std::size_t>(threads->count))) {
      if (thread.pool_idx >= 0) {
        const std::string name = thread.res.name;  // zap_TRANSPORT_io
        const std::size_t start = name.find('_') + 1;
        const std::string transport = name.substr(start, name.rfind('_') - start);
        EXPECT_EQ(zap_term(zap_get(transport.c_str(), nullptr), 60), 0) << name;
      }
    }
  }
};

// Keeps the automatic key out of the home folder.
class OwnKeyFolder : public testing::Environment {
  libzap::test::Folder folder_;
  libzap::test::Setting variable_{"XDG_CONFIG_HOME", folder_.path()};
};

}  // namespace

int main(int argc, char** argv) {
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  for (const char* name :
       {"ZAP_ADDR", "ZAP_LIBPATH", "ZAP_POLL", "ZAP_RDMA_DEVICE", "ZAP_TLS_CA", "ZAP_TLS_CERT",
        "ZAP_TLS_KEY", "ZAP_IDENTITY", "ZAP_KEY_FILE", "NOTIFY_SOCKET"}) {
    unsetenv(name);
  }
  setenv("ZAP_FABRIC_PROVIDER", "tcp", 1);
  // Two endpoints get a thread each, whatever the number of cores, and pools differ.
  setenv("ZAP_IO_MAX", "2", 1);
  setenv("ZAP_POOLS", "8", 1);
  // NOLINTEND(concurrency-mt-unsafe)
  // For this process and its children. With huge pages the kernel may fill untouched memory at any
  // time, 2 MiB at once, which looks like a leak.
  prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);
  testing::InitGoogleMock(&argc, argv);
  testing::AddGlobalTestEnvironment(new StopsIoThreads);
  testing::AddGlobalTestEnvironment(new OwnKeyFolder);
  return RUN_ALL_TESTS();
}
