// What the providers and drivers of real adapters refuse, as read in rdma-core and in Linux 6.1.
#pragma once

#include <array>
#include <string_view>

#include "test/harness/device_mask.hpp"

namespace libzap::test {

struct Adapter {
  std::string_view name;
  bool iwarp;  // so its mask goes on Soft-iWARP, and not on Soft-RoCE
  DeviceMask::Limits limits;
};

// Every mask refuses a window of over 2 GiB, as mlx5 does.
inline constexpr std::array kAdapters{
    Adapter{"mlx5", false, {.read_depth = 16, .empty_part_is_huge = true}},
    Adapter{"bnxt_re", false, {.windows = DeviceMask::Windows::kOnlyClaimed, .longest_inline = 96}},
    Adapter{"irdma",
            true,
            {.longest_inline = 48, .ipv6 = DeviceMask::Ipv6::kAlone, .reserves_key_0 = true}},
    Adapter{"cxgb4",
            true,
            {.read_depth = 32,
             .ipv6 = DeviceMask::Ipv6::kAlone,
             .reserves_key_0 = true,
             .merges_write_and_send = true,
             .refuses_posts_at_end = true}},
    Adapter{"erdma",
            true,
            {.global_atomics = true,
             .ipv6 = DeviceMask::Ipv6::kNone,
             .reserves_key_0 = true,
             .reads_need_a_part = true}}};

}  // namespace libzap::test
