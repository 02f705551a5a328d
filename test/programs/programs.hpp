#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "test/harness/certificates.hpp"
#include "test/harness/environment.hpp"
#include "test/harness/process.hpp"

namespace libzap::test {

using testing::HasSubstr;

// The program ends with `status` and one line on stderr, which holds `text`.
inline void expect_failure(Process& process, int status, const std::string& text) {
  EXPECT_EQ(process.wait(), status) << process.err();
  EXPECT_THAT(process.err(), testing::AllOf(testing::StartsWith("Error: "), HasSubstr(text)));
  EXPECT_EQ(std::ranges::count(process.err(), '\n'), 1) << process.err();
  EXPECT_EQ(process.out(), "");
}

inline void expect_failure(std::vector<std::string> command, int status, const std::string& text) {
  Process process(std::move(command));
  expect_failure(process, status, text);
}

// Its standard output.
inline std::string expect_success(std::vector<std::string> command) {
  Process process(std::move(command));
  EXPECT_EQ(process.wait(), 0) << process.err();
  return process.out();
}

inline std::vector<std::string> built_transports() {
  std::vector<std::string> all{"sock", "rdma", "shm", "tls", "fabric"};
  all.resize(all.size() - (kHaveFabric ? 0 : 1));
  return all;
}

// The programs, over each transport.
class Programs : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (host_for(GetParam()).empty()) {
      GTEST_SKIP() << kNoRdma;
    }
  }

  static std::string any_port() { return GetParam() + ":" + host_for(GetParam()) + ":0"; }

  // The same, but a path for shm, which a script can connect to.
  std::string any_place() {
    return GetParam() == "shm" ? "shm:" + folder_.path() + "/" + std::to_string(++places_)
                               : any_port();
  }

 private:
  Folder folder_;
  unsigned places_ = 0;
  Credentials credentials_{GetParam() == "tls"};
};

}  // namespace libzap::test
