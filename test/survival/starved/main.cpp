// starved-client ADDRESS SEED ROUNDS: the region client and its calls, while allocations fail. Each
// call must return, and one that succeeds must have done its work.
#include <zap/ext.h>
#include <zap/region.h>

#include <atomic>
#include <iostream>
#include <string>
#include <thread>

#include "test/survival/walk/hunger.hpp"

namespace libzap::test {
namespace {

constexpr std::size_t kRegionSize = 200'000;

unsigned verified;

template <typename Function, typename... Args>
bool succeeds(Function function, Args... args) {
  const Shelter exposed(false);
  const zap_err_t status = function(args...);
  require(status == ZAP_ERR_OK || *zap_last_error() != 0, "an error has a cause");
  return status == ZAP_ERR_OK;
}

void verify(const std::string& read, const std::string& written) {
  require(read == written, "what is read is what was written");
  ++verified;
}

void use_raw(zap_region_t region, const std::string& value) {
  std::string copy(value.size(), 0);
  if (!succeeds(zap_region_write, region, 0, value.data(), value.size())) {
    return;
  }
  zap_map_t map = nullptr;
  if (succeeds(zap_map, &map, copy.data(), copy.size(), ZAP_ACCESS_NONE)) {
    std::atomic<int> outcome = -1;
    const auto done = [](zap_err_t status, void* place) {
      *static_cast<std::atomic<int>*>(place) = status;
    };
    if (succeeds(zap_region_read_async, region, 0, map, copy.data(), copy.size(), +done,
                 &outcome)) {
      while (outcome < 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      }
    }
    zap_unmap(map);
    outcome == ZAP_ERR_OK ? verify(copy, value) : void();
  }
  succeeds(zap_region_fetch_add, region, kRegionSize - 8, 1, nullptr);
}

// The second refresh may follow one that has failed midway.
void use_copy(zap_region_t region, const std::string& value) {
  std::string buffer(value.size(), 0);
  zap_copy_t copy = nullptr;
  if (succeeds(zap_copy_new, &copy, buffer.data(), buffer.size(), ZAP_COPY_FILLED)) {
    for (int tries = 0; tries < 2; ++tries) {
      if (succeeds(zap_region_refresh, region, copy, nullptr)) {
        verify(buffer, value);
      }
    }
    zap_copy_free(copy);
  }
}

void use_versioned(zap_region_t region, const std::string& value) {
  std::string copy(value.size(), 0);
  if (succeeds(zap_region_store, region, value.data(), value.size(), ZAP_ANY_GENERATION, nullptr) &&
      succeeds(zap_region_load, region, copy.data(), copy.size(), nullptr)) {
    verify(copy, value);
    use_copy(region, value);
  }
}

void use_publication(zap_client_t client, const std::string& name, const std::string& value) {
  zap_publication_t publication = nullptr;
  if (succeeds(zap_publish, &publication, client, name.c_str(), value.data(), value.size(),
               nullptr)) {
    succeeds(zap_publication_commit, publication, value.size());
    succeeds(zap_publication_notify, publication);
    const Shelter exposed(false);
    zap_publication_free(publication);
  }
}

// Each has a name of its own, as a write that has failed may yet land.
void use_region(zap_client_t client, unsigned number) {
  const std::string name = "starved " + std::to_string(number);
  const std::string value(1 + number * 7919 % (kRegionSize - 8),
                          static_cast<char>(1 + number % 99));
  const std::uint64_t flags = number % 2 == 0 ? 0 : ZAP_REGION_VERSIONED;
  const zap_region_options options{sizeof options, flags, nullptr, nullptr};
  zap_region_t region = nullptr;
  if (succeeds(zap_region_create, client, name.c_str(), kRegionSize, &options) &&
      succeeds(zap_region_open, &region, client, name.c_str(), ZAP_ACCESS_WRITE)) {
    flags == 0 ? use_raw(region, value) : use_versioned(region, value);
    flags == 0 ? void() : use_publication(client, name, value);
    const Shelter exposed(false);
    zap_region_close(region);
  }
  succeeds(zap_region_list, client, +[](const zap_region_info*, void*) {}, nullptr);
  succeeds(zap_region_remove, client, name.c_str());
}

}  // namespace
}  // namespace libzap::test

// NOLINTNEXTLINE(bugprone-exception-escape): any failure is to end the test
int main(int argc, char** argv) {
  using namespace libzap::test;
  const Shelter shelter;
  require(argc == 4, "usage: starved-client ADDRESS SEED ROUNDS");
  const unsigned seed = std::stoul(argv[2]);
  const unsigned rounds = std::stoul(argv[3]);
  zap_client_t client = nullptr;
  for (unsigned round = 0; round < rounds; ++round) {
    if (succeeds(zap_client_connect, &client, &argv[1], 1, nullptr)) {
      starve(150, seed * rounds + round);
      for (unsigned index = 0; index < 4; ++index) {
        use_region(client, (seed * rounds + round) * 4 + index);
      }
      const Shelter exposed(false);
      zap_client_free(client);
    }
  }
  require(verified > 0 && failed_allocations() > 0, "some calls fail, and some do not");
  std::cout << "verified " << verified << ", failed allocations " << failed_allocations() << '\n';
}
