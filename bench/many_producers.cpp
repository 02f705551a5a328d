// many-producers ADDRESS COUNT SECONDS [idle]: that many connections, each of which publishes 4 KiB
// and changes it twice a second, so that every pull has a new version to read. Idle ones only
// connect.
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
  const bool idle = argc == 5 && std::string_view(argv[4]) == "idle";
  const auto count = argc == 4 || idle ? libzap::parse_number(argv[2]) : std::nullopt;
  const auto seconds = count ? libzap::parse_number(argv[3]) : std::nullopt;
  if (!count || !seconds) {
    std::fputs("usage: many-producers ADDRESS COUNT SECONDS [idle]\n", stderr);
    return 2;
  }
  std::deque<Producer> producers;
  std::deque<libzap::RegionClient> idlers;
  for (std::size_t number = 0; number < *count; ++number) {
    if (idle) {
      idlers.emplace_back(argv[1]);
    } else {
      producers.emplace_back(argv[1], number).update(0);
    }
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
