#include "test/conformance/suite.hpp"

namespace libzap::test {
namespace {

std::vector<Subject> subjects() {
  std::vector<Subject> all;
  for (const std::string transport : {"sock", "rdma", "shm", "tls", "fabric"}) {
    for (const char* poll : {"sleep", "adaptive", "busy"}) {
      all.push_back({transport + "_" + poll, transport, poll});
    }
  }
  all.insert(
      all.end(),
      {
          {"iwarp_adaptive", "rdma", "adaptive"},
          {"rdma_without_windows", "rdma", "sleep", {.windows = DeviceMask::Windows::kNone}},
          {"rdma_global_atomics", "rdma", "sleep", {.global_atomics = true}},
          {"rdma_tight_limits",
           "rdma",
           "sleep",
           {.queue_depth = 8, .read_depth = 1, .longest_transfer = 65536, .longest_inline = 0}},
          {.name = "shm_direct", .transport = "shm", .poll = "sleep", .allocates = true},
          {.name = "shm_direct_busy", .transport = "shm", .poll = "busy", .allocates = true},
          {.name = "fabric_on_rdma",
           .transport = "fabric",
           .poll = "adaptive",
           .provider = "verbs"},
          {"choppy", "choppy", "sleep"},
      });
  std::erase_if(all,
                [](const Subject& each) { return each.transport == "fabric" && !kHaveFabric; });
  return all;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Every, Conformance, testing::ValuesIn(subjects()),
                         testing::PrintToStringParamName());

}  // namespace libzap::test
