#include "test/conformance/suite.hpp"

namespace libzap::test {

INSTANTIATE_TEST_SUITE_P(
    Every, Conformance,
    testing::Values(
        Subject{"sock_sleep", "sock", "sleep"}, Subject{"sock_adaptive", "sock", "adaptive"},
        Subject{"sock_busy", "sock", "busy"}, Subject{"rdma_sleep", "rdma", "sleep"},
        Subject{"rdma_adaptive", "rdma", "adaptive"}, Subject{"rdma_busy", "rdma", "busy"},
        Subject{"rdma_without_windows", "rdma", "sleep", {.windows = false}},
        Subject{
            "rdma_tight_limits",
            "rdma",
            "sleep",
            {.queue_depth = 8, .read_depth = 1, .longest_transfer = 65536, .inline_data = false}}),
    testing::PrintToStringParamName());

}  // namespace libzap::test
