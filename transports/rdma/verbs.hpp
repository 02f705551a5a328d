// Owners for the objects of rdma-core, and the translation of its errors.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <string_view>

#include "support/failure.hpp"
#include "support/owned.hpp"

namespace libzap::rdma {

using CmId = Owned<rdma_cm_id, rdma_destroy_id>;
using MemoryRegion = Owned<ibv_mr, ibv_dereg_mr>;

struct DeallocateWindow {
  void operator()(ibv_mw* window) const { ibv_dealloc_mw(window); }
};
using MemoryWindow = std::unique_ptr<ibv_mw, DeallocateWindow>;

inline bool is_iwarp(const ibv_device* device) {
  return device->transport_type == IBV_TRANSPORT_IWARP;
}

// These return the Failure that the application sees for a failed work request.
Failure completion_failure(ibv_wc_status status);
Failure receive_failure(ibv_wc_status status);

void make_nonblocking(int fd);

}  // namespace libzap::rdma
