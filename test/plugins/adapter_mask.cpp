// For LD_PRELOAD: masks the RDMA devices as the adapter that ZAP_TEST_ADAPTER names.
#include <cstdlib>

#include "test/harness/adapters.hpp"

namespace libzap::test {
namespace {

const DeviceMask* mask = nullptr;  // never destroyed, as I/O threads outlive exit handlers

[[gnu::constructor]] void put_on_mask() {
  const char* name = secure_getenv("ZAP_TEST_ADAPTER");
  for (const Adapter& adapter : kAdapters) {
    if (name != nullptr && adapter.name == name) {
      mask = new DeviceMask(adapter.limits);
    }
  }
}

}  // namespace
}  // namespace libzap::test
