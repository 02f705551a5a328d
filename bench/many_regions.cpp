// many-regions ADDRESS COUNT STEP: one step on that many versioned regions of 4 KiB, whose seconds
// it prints. The steps are create, persist (which creates persistent ones), store, list and check.
#include <array>
#include <cstdio>
#include <zap/zap.hpp>

#include "support/time.hpp"
#include "support/units.hpp"

namespace {

using namespace libzap;
using Value = std::array<std::uint64_t, 512>;

void take_step(const RegionClient& client, std::string_view step, std::uint64_t number) {
  const std::string name = "jobs/node" + std::to_string(number);
  Value value{};
  value.fill(number);
  if (step == "create" || step == "persist") {
    client.create(name, sizeof value, {.persist = step == "persist", .versioned = true});
  } else if (step == "store") {
    client.open(name).store(std::as_bytes(std::span(value)));
  } else {
    std::vector<std::byte> found;
    client.open(name, Access::kRead).load(found);
    if (!std::ranges::equal(found, std::as_bytes(std::span(value)))) {
      throw std::runtime_error(name + " has a wrong value");
    }
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const auto count = argc == 4 ? parse_number(argv[2]) : std::nullopt;
  if (!count) {
    std::fputs("usage: many-regions ADDRESS COUNT create|persist|store|list|check\n", stderr);
    return 2;
  }
  const std::string_view step = argv[3];
  const RegionClient client(argv[1]);
  const Time began = Clock::now();
  if (step == "list" && client.list().size() != *count + 1) {
    throw std::runtime_error("some regions are missing");
  }
  for (std::uint64_t number = 0; number < *count && step != "list"; ++number) {
    take_step(client, step, number);
  }
  std::printf("%.4f\n", std::chrono::duration<double>(Clock::now() - began).count());
} catch (const std::exception& error) {
  std::fprintf(stderr, "many-regions: %s\n", error.what());
  return 1;
}
