// region-rate REGION OP SIZE RANGES DURATION ADDRESS...: the rate of the blocking calls on a raw
// region that exists, and whose content it overwrites. It logs "ready" after the first call, and
// prints the bytes a second of the later ones.
//
// OP is read or write. With one range, each call is at the start of the region. With more, each
// call is a batch of ranges of SIZE bytes, at random places in the region.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/time.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Content = std::vector<std::byte>;

Content random_content(std::size_t size) {
  Content content(size);
  std::minstd_rand random(std::random_device{}());
  std::ranges::generate(content, [&] { return static_cast<std::byte>(random()); });
  return content;
}

// Cuts `buffer` into ranges of `size` bytes, which do not overlap in the region.
std::vector<Range> ranges_for(const Region& region, Content& buffer, std::size_t size) {
  std::vector<std::size_t> places(buffer.size() == size ? 1 : region.size() / size);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::shuffle(places, std::mt19937_64(std::random_device{}()));
  std::vector<Range> ranges(buffer.size() / size);
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    ranges[index] = {places[index] * size, &buffer[index * size], size};
  }
  return ranges;
}

void transfer(const Region& region, const std::vector<Range>& ranges, Access access) {
  const std::span first(static_cast<std::byte*>(ranges[0].buf), ranges[0].len);
  if (access == Access::kRead && ranges.size() == 1) {
    region.read(ranges[0].offset, first);
  } else if (access == Access::kRead) {
    region.read(ranges);
  } else if (ranges.size() == 1) {
    region.write(ranges[0].offset, first);
  } else {
    region.write(ranges);
  }
}

void run(const std::vector<std::string>& args) {
  const std::string& op = args[1];
  const std::size_t size = parse_size(args[2]);
  const std::size_t count = parse_size(args[3]);
  const std::chrono::milliseconds length = parse_duration(args[4]);
  const RegionClient client(std::vector<std::string>(args.begin() + 5, args.end()));
  const Region region = client.open(args[0]);
  if ((op != "read" && op != "write") || size == 0 || count == 0 || count > region.size() / size) {
    throw Failure(ZAP_ERR_PARAMETER, "it cannot {} {} ranges of {} bytes", op, count, size);
  }
  const Content expected = random_content(size * count);
  Content buffer = expected;
  const std::vector<Range> ranges = ranges_for(region, buffer, size);
  transfer(region, ranges, Access::kWrite);
  std::fputs("ready\n", stderr);

  const Access access = op == "read" ? Access::kRead : Access::kWrite;
  const std::size_t calls_per_tick = buffer.size() > 4 * kKiB ? 1 : 256;
  std::size_t calls = 0;
  const Time start = Clock::now();
  while (Clock::now() < start + length) {
    for (const std::size_t end = calls + calls_per_tick; calls < end; ++calls) {
      transfer(region, ranges, access);
    }
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start;

  std::ranges::fill(buffer, std::byte{0});
  transfer(region, ranges, Access::kRead);
  if (buffer != expected) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "a read differs from what was written");
  }
  fmt::print("{:.0f}\n", static_cast<double>(calls * buffer.size()) / elapsed.count());
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) try {
  if (argc < 7) {
    std::fputs("usage: region-rate REGION OP SIZE RANGES DURATION ADDRESS...\n", stderr);
    return 2;
  }
  libzap::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "region-rate: %s\n", error.what());
  return 1;
}
