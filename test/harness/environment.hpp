#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "support/immovable.hpp"
#include "test/harness/build.hpp"

namespace libzap::test {

// NOLINTBEGIN(concurrency-mt-unsafe): the library reads its settings on the test's own thread.

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Sets a variable for as long as it lives.
class Setting : Immovable {
 public:
  Setting(const char* name, const std::string& value) : name_(name), before_(variable(name)) {
    setenv(name, value.c_str(), 1);
  }
  ~Setting() { before_.empty() ? unsetenv(name_) : setenv(name_, before_.c_str(), 1); }

 private:
  const char* name_;
  std::string before_;
};

// NOLINTEND(concurrency-mt-unsafe)

// The local IPv4 address that a transport is tested on. Empty for rdma without a device.
inline std::string host_for(const std::string& transport) {
  return transport == "rdma" ? variable("ZAP_TEST_RDMA_HOST") : "127.0.0.1";
}

constexpr bool kHaveFabric = ZAP_HAVE_FABRIC != 0;

constexpr const char* kNoRdma =
    "ZAP_TEST_RDMA_HOST names no RDMA device's address; see scripts/test";

}  // namespace libzap::test
