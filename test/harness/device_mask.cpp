// The test program exports these functions of libibverbs, so the plugin calls them first.
#include "test/harness/device_mask.hpp"

#include <dlfcn.h>

#include <mutex>

#if ZAP_HAVE_RDMA
#include <infiniband/verbs.h>
#endif

namespace libzap::test {
namespace {

std::mutex mutex;
DeviceMask::Limits current;

}  // namespace

DeviceMask::DeviceMask(const Limits& limits) {
  const std::lock_guard lock(mutex);
  current = limits;
}

DeviceMask::~DeviceMask() {
  const std::lock_guard lock(mutex);
  current = {};
}

#if ZAP_HAVE_RDMA
extern "C" int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const auto real = reinterpret_cast<int (*)(ibv_context*, ibv_device_attr*)>(
      dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1"));
  const int error = real(context, device_attr);
  const std::lock_guard lock(mutex);
  if (!current.windows) {
    device_attr->device_cap_flags &= ~unsigned{IBV_DEVICE_MEM_WINDOW_TYPE_2B};
  }
  return error;
}
#endif

}  // namespace libzap::test
