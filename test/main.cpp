#include <gmock/gmock.h>
#include <sys/prctl.h>

#include <cstdlib>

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
  return RUN_ALL_TESTS();
}
