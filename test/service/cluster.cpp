#include "test/service/cluster.hpp"

#include <random>

namespace libzap::test {
namespace {

std::string random_loopback_address() {
  const std::uint64_t bits = region::random_id() >> 8;
  return fmt::format("127.{}.{}.{}", 1 + bits % 250, (bits >> 8) % 256, 1 + (bits >> 16) % 250);
}

}  // namespace

EtcdServer::EtcdServer(Tls tls)
    : host_(random_loopback_address()),
      url_(fmt::format("{}://{}:23790", tls == Tls::kOn ? "https" : "http", host_)) {
  if (tls == Tls::kOn) {
    certificates_.emplace(Words{"--host", host_});
  }
  start();
}

void EtcdServer::start() {
  Words command{"/usr/bin/env",
                "ETCD_UNSUPPORTED_ARCH=arm64",
                "etcd",
                "--data-dir=" + folder_.path() + "/data",
                "--listen-client-urls=" + url_,
                "--advertise-client-urls=" + url_,
                "--listen-peer-urls=http://" + host_ + ":23800",
                "--heartbeat-interval=20",
                "--election-timeout=100",
                "--unsafe-no-fsync"};
  if (certificates_) {
    command =
        command + Words{"--client-cert-auth", "--trusted-ca-file=" + file("ca.pem"),
                        "--cert-file=" + file("server.pem"), "--key-file=" + file("server.key")};
  }
  process_ = std::make_unique<Process>(command);
  process_->await("ready to serve client requests");
}

void EtcdServer::lose_data() {
  kill();
  std::filesystem::remove_all(folder_.path() + "/data");
  start();
}

TestCluster::TestCluster(Options options) : options_(std::move(options)) {
  while (members_.size() < options_.members) {
    add();
  }
}

std::string TestCluster::section(const std::string& member) const {
  return fmt::format("cluster: {{etcd: '{}', name: test, member: {}, lease: {}}}\n", etcd.url(),
                     member, options_.lease);
}

Daemon& TestCluster::add(const std::string& yaml) {
  const std::string name(1, static_cast<char>('a' + members_.size()));
  Daemon& added = members_.emplace_back(options_.addresses, section(name) + options_.yaml + yaml);
  added.process().await("joined the cluster");
  return added;
}

RegionClient TestCluster::client(std::chrono::milliseconds timeout) const {
  Words addresses;
  for (const Daemon& member : members_) {
    addresses.push_back(member.address());
  }
  return RegionClient(addresses, {.timeout = timeout});
}

Words await_members(const RegionClient& client, const std::string& region, std::size_t count,
                    const std::string& without) {
  Words members;
  wait_for(
      [&] {
        members = client.stat(region).members;
        return members.size() == count && std::ranges::count(members, without) == 0;
      },
      "the members of " + region);
  return members;
}

std::string varied_text(std::size_t length, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(length / sizeof(std::uint64_t) + 1);
  std::ranges::generate(words, std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), length};
}

}  // namespace libzap::test
