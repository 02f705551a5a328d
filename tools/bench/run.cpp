#include "tools/bench/run.hpp"

#include <algorithm>
#include <cstring>

#include "cli/buffer.hpp"
#include "cli/program.hpp"

namespace libzap::bench {
namespace {

// When a read or an echo is not checked in full, this many bytes are checked at each end. Comparing
// all of a large one would take as long as copying it.
constexpr std::size_t kCheckedAtEnds = 4 * kKiB;

}  // namespace

Run::Run(const Workload& per_connection, bool check_all)
    : workload(per_connection), checks_all(check_all), pattern(workload.pattern_size()) {
  fill_with_pattern(pattern.bytes());
}

double Run::memcpy_bytes_per_second(Clock::duration length) const {
  const cli::Buffer destination(workload.slots_size());
  const auto copy_round = [&](std::uint64_t round) {
    for (std::size_t index = 0; index < workload.window; ++index) {
      Slot slot{.round = round};
      slot.set_index(index, workload.size);
      copy_to(&destination.bytes()[slot.offset], expected(slot));
    }
  };
  copy_round(0);  // The first round takes the page faults, and is not timed.
  const std::uint64_t rounds_per_clock_read =
      1 + kMiB / std::max<std::size_t>(workload.slots_size(), 1);
  const auto start = Clock::now();
  std::uint64_t rounds = 0;
  while (rounds % rounds_per_clock_read != 0 || Clock::now() - start < length) {
    copy_round(++rounds);
  }
  return static_cast<double>(rounds * workload.slots_size()) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

void Run::verify(const Slot& slot, Bytes arrived, bool in_full, const cli::Address& server) const {
  const Bytes wanted = expected(slot);
  const auto same = [&](std::size_t offset, std::size_t length) {
    return std::memcmp(arrived.data() + offset, wanted.data() + offset, length) == 0;
  };
  const std::size_t size = wanted.size();
  const bool whole = in_full || size <= 2 * kCheckedAtEnds;
  if (arrived.size() != size ||
      !(whole ? same(0, size)
              : same(0, kCheckedAtEnds) && same(size - kCheckedAtEnds, kCheckedAtEnds))) {
    throw cli::Fatal(cli::Exit::kFailed, "wrong data from {}, at offset {} of an operation",
                     server.text, std::ranges::mismatch(arrived, wanted).in1 - arrived.begin());
  }
}

}  // namespace libzap::bench
