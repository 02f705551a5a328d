#pragma once

#include <zap/ext.h>

namespace libzap::rdma {

// Reports this host's ports and GIDs, and what is wrong with them, as zap_inspect(3) describes.
void inspect(zap_finding_fn_t report, void* context);

}  // namespace libzap::rdma
