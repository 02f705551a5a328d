// many-producers ADDRESS COUNT SECONDS: that many connections, each of which publishes 4 KiB and
// changes it twice a second, so that every pull has a new version to read.
#include <array>
#include <cstdio>
#include <cstring>
#include <deque>
#include <thread>
#include <zap/zap.hpp>

#include "support/units.hpp"

namespace {

struct Producer {
  Producer(const std::string& address, std::size_t number)
      : client(address), publication(client.publish("node" + std::to_string(number), buffer)) {}

  void update(int value) {
    publication.begin();
    std::memset(buffer.data(), value, buffer.size());
    publication.commit(buffer.size());
  }

  std::array<std::byte, 4096> buffer{};
  libzap::RegionClient client;
  libzap::Publication publication;
};

}  // namespace

int main(int argc, char** argv) try {
  const auto count = argc == 4 ? libzap::parse_number(argv[2]) : std::nullopt;
  const auto seconds = argc == 4 ? libzap::parse_number(argv[3]) : std::nullopt;
  if (!count || !seconds) {
    std::fputs("usage: many-producers ADDRESS COUNT SECONDS\n", stderr);
    return 2;
  }
  std::deque<Producer> producers;
  while (producers.size() < *count) {
    producers.emplace_back(argv[1], producers.size()).update(0);
  }
  std::fputs("ready\n", stderr);
  for (std::uint64_t round = 1; round <= 2 * *seconds; ++round) {
    for (Producer& producer : producers) {
      producer.update(static_cast<int>(round % 256));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "many-producers: %s\n", error.what());
  return 1;
}
