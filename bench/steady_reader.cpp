// steady-reader ADDRESS DURATION: a client with a rate of its own. Each millisecond it makes 64
// reads of 64 bytes from the region "default", and waits for them all. When it is late, it goes on
// without a pause. It prints the rate that it reached, in a JSON object.
#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <thread>
#include <zap/zap.hpp>

#include "support/units.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPeriod(1);
constexpr std::size_t kReadsPerPeriod = 64;
constexpr std::size_t kSize = 64;

double reads_a_second(const std::string& address, std::chrono::milliseconds length) {
  std::array<std::byte, kReadsPerPeriod * kSize> buffer{};
  const libzap::Map map(buffer);
  const libzap::RegionClient client(address);
  const libzap::Region region = client.open("default", libzap::Access::kRead);
  std::vector<libzap::Future<void>> reads;
  std::size_t done = 0;
  const auto start = Clock::now();
  for (auto due = start + kPeriod; Clock::now() < start + length; due += kPeriod) {
    for (std::size_t offset = 0; offset < buffer.size(); offset += kSize) {
      reads.push_back(region.read(offset, map, map.bytes().subspan(offset, kSize)));
    }
    for (auto& read : reads) {
      read.get();
    }
    done += reads.size();
    reads.clear();
    std::this_thread::sleep_until(due);
  }
  return static_cast<double>(done) / std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::fputs("usage: steady-reader ADDRESS DURATION\n", stderr);
    return 2;
  }
  fmt::print("{{\"ops_per_s\":{:.0f}}}\n",
             reads_a_second(argv[1], libzap::parse_duration(argv[2])));
} catch (const std::exception& error) {
  std::fprintf(stderr, "steady-reader: %s\n", error.what());
  return 1;
}
