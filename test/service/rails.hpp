#pragma once

#include <deque>
#include <random>

#include "test/service/daemon.hpp"
#include "test/service/faulty_link.hpp"

namespace libzap::test {

using Value = std::vector<std::byte>;

inline Value random_value(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::uint64_t> words(size / 8 + 1);
  std::ranges::generate(words, std::ref(random));
  const auto bytes = std::as_bytes(std::span(words)).first(size);
  return {bytes.begin(), bytes.end()};
}

inline Value content_of(const Region& region) {
  Value value(region.size());
  region.read(0, value);
  return value;
}

inline bool are_all_up(const RegionClient& client) {
  return std::ranges::all_of(client.rails(), &std::string::empty, &RailInfo::cause);
}

// A daemon with the regions "raw" and "versioned", and faulty links to it.
struct Railway {
  static constexpr std::size_t kSize = 8 * kMiB;

  explicit Railway(std::size_t rails) {
    for (std::size_t rail = 0; rail < rails; ++rail) {
      address += (rail == 0 ? "" : "+") + links.emplace_back(daemon.address()).address();
    }
  }

  // A busy machine may take longer than a client waits for its rails.
  [[nodiscard]] RegionClient connect() const {
    RegionClient client({address}, {.timeout = kPatience});
    wait_for([&] { return !client.list().empty() && are_all_up(client); }, "the rails to join");
    return client;
  }

  Daemon daemon{kOnSock,
                "regions: [{name: raw, size: 8M}, {name: versioned, size: 8M, versioned: true}]"};
  std::deque<FaultyLink> links;
  std::string address;
};

}  // namespace libzap::test
