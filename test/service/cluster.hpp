// An etcd on the loopback, and daemons that are members of one cluster there.
#pragma once

#include <deque>

#include "test/service/daemon.hpp"

namespace libzap::test {

// It has a loopback address of its own, as it must know its port before it starts.
class EtcdServer : Immovable {
 public:
  // With TLS, it also asks its clients for certificates.
  enum class Tls : bool { kOff, kOn };
  explicit EtcdServer(Tls tls = Tls::kOff);

  void start();
  void kill() { process_.reset(); }
  void lose_data();

  [[nodiscard]] const std::string& url() const { return url_; }
  [[nodiscard]] std::string file(const std::string& name) const {
    return certificates_->file(name);  // NOLINT(bugprone-unchecked-optional-access)
  }

 private:
  const std::string host_;
  const std::string url_;
  const Folder folder_;
  std::optional<Certificates> certificates_;
  std::unique_ptr<Process> process_;
};

// Its members are called a, b, c and so on.
class TestCluster : Immovable {
 public:
  // Short enough to wait for, and long enough for a busy host.
  static constexpr const char* kShortLease = "4s";

  struct Options {
    std::size_t members = 3;
    std::string lease = "30s";
    std::string yaml{};  // for each member
    Words addresses = kOnSock;
  };

  TestCluster() : TestCluster(Options()) {}
  explicit TestCluster(Options options);

  Daemon& add(const std::string& yaml = "");
  Daemon& operator[](const std::string& member) { return members_.at(member.at(0) - 'a'); }
  [[nodiscard]] std::string section(const std::string& member) const;

  // A client that has the addresses of all members.
  [[nodiscard]] RegionClient client(std::chrono::milliseconds timeout = kPatience) const;

  EtcdServer etcd;

 private:
  const Options options_;
  std::deque<Daemon> members_;
};

// Until the region has that many members, none of which is `without`. It returns them.
Words await_members(const RegionClient& client, const std::string& region, std::size_t count,
                    const std::string& without = "");

inline std::string primary_of(const RegionClient& client, const std::string& region) {
  return client.stat(region).members.at(0);
}

// Bytes that differ from block to block, and from seed to seed.
std::string varied_text(std::size_t length, unsigned seed = 0);

}  // namespace libzap::test
