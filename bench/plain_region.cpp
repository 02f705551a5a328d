// plain-region ADDRESS OP SIZE RANGES DURATION: what a program gets from the blocking calls of
// region.h, with no setting changed. It prints the ranges a second, in a JSON object.
//
// OP is read, write or fetch-add. With one range, each call is at the start of a new region. With
// more, each call is a batch of rows of SIZE bytes, at random places in a table of kTableSize
// bytes. The rate of the same copies from a table in this process is then printed too.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <random>
#include <zap/zap.hpp>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/owned.hpp"
#include "support/units.hpp"

namespace libzap {
namespace {

using Clock = std::chrono::steady_clock;
using Content = std::vector<std::byte>;

constexpr std::size_t kTableSize = 256 * kMiB;
constexpr std::size_t kBatches = 32;  // which take turns, so that their rows leave the cache

template <typename Call>
double calls_a_second(std::chrono::milliseconds length, std::size_t calls_per_tick,
                      const Call& call) {
  std::size_t done = 0;
  const auto start = Clock::now();
  while (Clock::now() < start + length) {
    for (const std::size_t end = done + calls_per_tick; done < end; ++done) {
      call(done);
    }
  }
  return static_cast<double>(done) / std::chrono::duration<double>(Clock::now() - start).count();
}

void fill(std::span<std::byte> bytes) {
  std::minstd_rand random(std::random_device{}());
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint32_t)) {
    const auto word = static_cast<std::uint32_t>(random());
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

void expect(bool right) {
  if (!right) {
    throw Failure(ZAP_ERR_REMOTE_OPERATION, "wrong data");
  }
}

void measure_single(Region& region, const std::string& op, std::chrono::milliseconds length) {
  Content written(region.size());
  Content found(region.size());
  fill(written);
  const std::size_t calls_per_tick = written.size() > 4 * kKiB ? 1 : 256;
  double rate = 0;
  if (op == "fetch-add") {
    rate = calls_a_second(length, calls_per_tick,
                          [&](std::size_t done) { expect(region.fetch_add(0, 1) == done); });
  } else if (op == "write") {
    rate = calls_a_second(length, calls_per_tick, [&](std::size_t) { region.write(0, written); });
    region.read(0, found);
  } else {
    region.write(0, written);
    rate = calls_a_second(length, calls_per_tick, [&](std::size_t) { region.read(0, found); });
  }
  expect(op == "fetch-add" || found == written);
  fmt::print("{{\"ops_per_s\":{:.3f}}}\n", rate);
}

void measure_batches(const Region& region, const std::string& op, std::size_t size,
                     std::size_t count, std::chrono::milliseconds length) {
  void* memory = nullptr;  // which has the same kind of pages as the region
  detail::check(zap_alloc(&memory, kTableSize));
  const Owned<std::byte, zap_dealloc> table(static_cast<std::byte*>(memory));
  fill({table.get(), kTableSize});
  region.write(0, {table.get(), kTableSize});

  Content rows(size * count);
  std::mt19937_64 random(std::random_device{}());
  std::vector<std::vector<Range>> batches(kBatches);
  for (std::vector<Range>& batch : batches) {
    for (std::size_t row = 0; row < count; ++row) {
      batch.push_back({random() % (kTableSize / size) * size, &rows[row * size], size});
    }
  }
  const bool writes = op == "write";
  const double local = calls_a_second(length, kBatches, [&](std::size_t done) {
    for (const Range& range : batches[done % kBatches]) {
      if (writes) {
        std::memcpy(table.get() + range.offset, range.buf, range.len);
      } else {
        std::memcpy(range.buf, table.get() + range.offset, range.len);
      }
    }
  });
  const Content expected = rows;
  const double remote = calls_a_second(length, kBatches, [&](std::size_t done) {
    writes ? region.write(batches[done % kBatches]) : region.read(batches[done % kBatches]);
  });
  rows.assign(rows.size(), std::byte{1});
  region.read(batches.back());
  expect(rows == expected);
  fmt::print("{{\"ops_per_s\":{:.3f},\"local_ops_per_s\":{:.3f}}}\n",
             remote * static_cast<double>(count), local * static_cast<double>(count));
}

void run(const std::vector<std::string>& args) {
  const std::string& op = args[1];
  const std::size_t size = parse_size(args[2]);
  const std::size_t count = parse_size(args[3]);
  if ((op != "read" && op != "write" && (op != "fetch-add" || count != 1)) || size == 0 ||
      count == 0 || count > kTableSize / size) {
    throw Failure(ZAP_ERR_PARAMETER, "it cannot {} {} ranges of {} bytes", op, count, size);
  }
  const RegionClient client(args[0]);
  const std::string name = fmt::format("plain-region-{}", getpid());
  client.create(name, count == 1 ? size : kTableSize);
  Region region = client.open(name);
  if (count == 1) {
    measure_single(region, op, parse_duration(args[4]));
  } else {
    measure_batches(region, op, size, count, parse_duration(args[4]));
  }
  client.remove(name);
}

}  // namespace
}  // namespace libzap

int main(int argc, char** argv) try {
  if (argc != 6) {
    std::fputs("usage: plain-region ADDRESS OP SIZE RANGES DURATION\n", stderr);
    return 2;
  }
  libzap::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "plain-region: %s\n", error.what());
  return 1;
}
