#pragma once

#include <list>

#include "test/harness/environment.hpp"
#include "test/harness/folder.hpp"
#include "test/harness/process.hpp"

namespace libzap::test {

// A private CA, from scripts/make-certs.
class Certificates {
 public:
  explicit Certificates(const std::vector<std::string>& options = {}) { add(options); }

  void add(std::vector<std::string> options) {
    options.insert(options.begin(), {source_path("scripts/make-certs"), folder_.path()});
    Process script(options);
    EXPECT_EQ(script.wait(), 0) << script.err();
  }

  [[nodiscard]] std::string file(const std::string& name) const {
    return folder_.path() + "/" + name;
  }

  // As options of an address.
  [[nodiscard]] std::string ca() const { return ",ca=" + file("ca.pem"); }
  [[nodiscard]] std::string of(const std::string& name) const {
    return ",cert=" + file(name + ".pem") + ",key=" + file(name + ".key");
  }

 private:
  Folder folder_;
};

// While it lives, tls needs no options here or in a child, and checks both sides.
class Credentials {
 public:
  explicit Credentials(bool wanted = true) {
    if (wanted) {
      static const Certificates certificates(
          std::vector<std::string>{"--host", "10.0.0.1"});  // as in hosts.sh
      settings_.emplace_back("ZAP_TLS_CA", certificates.file("ca.pem"));
      settings_.emplace_back("ZAP_TLS_CERT", certificates.file("server.pem"));
      settings_.emplace_back("ZAP_TLS_KEY", certificates.file("server.key"));
    }
  }

 private:
  std::list<Setting> settings_;
};

}  // namespace libzap::test
