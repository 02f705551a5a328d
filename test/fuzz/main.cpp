// ZAP_FUZZ_TARGET names the target. Without it, the program lists them.
#include <map>
#include <string>

#include "test/fuzz/targets.hpp"

namespace {

void (*chosen_target)(libzap::fuzz::Input&);

}  // namespace

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  using namespace libzap::fuzz;
  const std::map<std::string, void (*)(Input&)> targets{{"addresses", addresses},
                                                        {"checkpoints", checkpoints},
                                                        {"fabric-messages", fabric_messages},
                                                        {"frames", frames},
                                                        {"rdma-messages", rdma_messages},
                                                        {"rdma-private-data", rdma_private_data},
                                                        {"regions", region_protocol},
                                                        {"rings", rings},
                                                        {"rpc", calls},
                                                        {"shm-offers", shm_offers}};
  const char* name = std::getenv("ZAP_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& [each, target] : targets) {
      std::puts(each.c_str());
    }
    std::exit(name == nullptr ? 0 : 2);
  }
  chosen_target = targets.at(name);
  return 0;
}
// NOLINTEND(concurrency-mt-unsafe)

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    libzap::fuzz::Input input(data, size);
    chosen_target(input);
  } catch (const libzap::Failure& refusal) {
    libzap::fuzz::promise(*refusal.what() != 0, "a refusal has a cause");
  }
  return 0;
}
