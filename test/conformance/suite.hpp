// What every transport must do. A new one joins with a line in suite.cpp.
#pragma once

#include <gmock/gmock.h>

#include <optional>

#include "test/harness/certificates.hpp"
#include "test/harness/device_mask.hpp"
#include "test/harness/environment.hpp"
#include "test/harness/memory.hpp"
#include "test/harness/peer.hpp"

namespace libzap::test {

using testing::HasSubstr;

struct Subject {
  std::string name;
  std::string transport;
  std::string poll;
  DeviceMask::Limits device{};
  std::string provider = "tcp";  // libfabric's
  bool allocates = false;        // its maps are of memory from zap_alloc()
};

inline std::ostream& operator<<(std::ostream& out, const Subject& subject) {
  return out << subject.name;
}

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override {
    if (host().empty()) {
      GTEST_SKIP() << kNoRdma;
    }
    if (GetParam().name.starts_with("iwarp") && !on_iwarp()) {
      GTEST_SKIP() << kNoIwarp;
    }
    Memory::allocates = GetParam().allocates;
  }
  void TearDown() override { Memory::allocates = false; }

  static std::string host() {
    return host_for(GetParam().provider == "verbs" ? "rdma" : transport());
  }
  static bool can(zap_capability capability) {
    return (zap_capabilities(zap_get(transport().c_str(), nullptr)) & capability) != 0;
  }
  static bool is_iwarp() { return host() != host_for("sock") && on_iwarp(); }

  // A peer on iWARP can refuse an access only by ending the connection.
  static testing::Matcher<zap_err_t> is_refusal(const testing::Matcher<zap_err_t>& elsewhere) {
    return is_iwarp() ? testing::Eq(ZAP_ERR_FLUSH) : elsewhere;
  }

  static const std::string& transport() { return GetParam().transport; }
  static std::size_t max_message() { return zap_max_msg(zap_get(transport().c_str(), nullptr)); }

  static std::string address(unsigned port = 0) {
    return transport() + ":" + host() + ":" + std::to_string(port);
  }

  // Started when first used, so that a test can change settings before that.
  Listener& listener() { return listener_ ? *listener_ : listener_.emplace(address()); }

 private:
  Setting poll_{"ZAP_POLL", GetParam().poll};
  Setting provider_{"ZAP_FABRIC_PROVIDER", GetParam().provider};
  Setting plugins_{"ZAP_LIBPATH", build_folder() + "/test/plugins/.libs"};
  Credentials credentials_{transport() == "tls"};
  DeviceMask mask_{GetParam().device};
  std::optional<Listener> listener_;
};

// Operations are told apart by number.
inline void* numbered(std::size_t number) {
  return reinterpret_cast<void*>(number + 1);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace libzap::test
