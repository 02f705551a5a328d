#include <set>

#include "test/harness/hex.hpp"
#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"

namespace libzap::test {
namespace {

// Each client adds 1 to the first word of one zapd's region, 10,000 times, all at once.
void expect_the_exact_sum(const std::vector<std::string>& transports) {
  constexpr std::uint64_t kEach = 10'000;
  constexpr std::uint64_t kBurst = 8;  // small, so that even the quickest does not finish alone
  std::vector<std::string> command{"zapd"};
  for (const std::string& transport : transports) {
    command.insert(command.end(), {"-x", transport + ":" + host_for(transport) + ":0"});
  }
  Process server(command);
  std::list<Peer> clients;
  std::vector<Remote> regions;
  for (const std::string& transport : transports) {
    Peer& client = clients.emplace_back(transport);
    must(client.connect(transport + ":" + server.await("listening on " + transport + ":")));
    regions.push_back({client.ep(), client.skip_to(ZAP_EVENT_RENDEZVOUS).map});
  }
  std::set<std::string> seen;
  for (std::uint64_t done = 0; done < kEach; done += kBurst) {
    for (std::uint64_t count = 0; count < kBurst; ++count) {
      for (const Remote& region : regions) {
        must(region.fetch_add(0, 1));
      }
    }
    for (Peer& client : clients) {
      for (std::uint64_t count = 0; count < kBurst; ++count) {
        seen.insert(client.next(ZAP_EVENT_ATOMIC_COMPLETE).data);
      }
    }
  }
  const Memory sum(8);
  must(regions.front().read(sum));
  clients.front().next(ZAP_EVENT_READ_COMPLETE);
  EXPECT_EQ(sum.view(), native(kEach * transports.size()));
  EXPECT_EQ(seen.size(), kEach * transports.size());
}

TEST(Atomics, ClientsOnSeveralTransportsLeaveExactlyTheSum) {
  const Credentials credentials;
  expect_the_exact_sum({"sock", "shm", "tls"});
}

TEST(Atomics, ClientsOnSockShmAndRdmaLeaveExactlyTheSum) {
  if (host_for("rdma").empty()) {
    GTEST_SKIP() << kNoRdma;
  }
  expect_the_exact_sum({"sock", "shm", "rdma"});
}

}  // namespace
}  // namespace libzap::test
