#include "tools/parallel_write.hpp"

#include <algorithm>
#include <future>
#include <vector>

#include "cli/buffer.hpp"
#include "protocol/blocks.hpp"

namespace libzap::tools {
namespace {

constexpr std::size_t kPieceSize = 256 * kKiB;
constexpr std::size_t kShortest = 8 * kMiB;
constexpr unsigned kMostThreads = 4;

}  // namespace

void ParallelWrite::work(Input& input, Progress* progress) {
  const cli::Buffer buffer(kPieceSize);
  for (std::uint64_t at = next_.fetch_add(kPieceSize); at < end_;
       at = next_.fetch_add(kPieceSize)) {
    try {
      input.read_at(at, buffer.bytes());
      has_started_ = true;
      const std::vector<Range> ranges =
          only_changes_ ? region_.diff(offset_ + at, std::as_bytes(buffer.bytes()))
                        : std::vector{Range{offset_ + at, buffer.bytes().data(), kPieceSize}};
      region_.write(ranges);
      for (const Range& range : ranges) {
        moved_ += range.len;
      }
    } catch (...) {
      for (std::uint64_t end = end_; at < end && !end_.compare_exchange_weak(end, at);) {
      }
      throw;
    }
    if (progress != nullptr) {
      progress->show(at);
    }
  }
}

// A helper that gets no thread of its own is deferred, and then finds no work left.
void ParallelWrite::run(Input& input, std::uint64_t length, Progress& progress) {
  if (length < kShortest || (only_changes_ && offset_ % region::kBlockSize != 0)) {
    return;
  }
  end_ = length - length % kPieceSize;
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(kMostThreads, std::thread::hardware_concurrency())) {
    helpers.push_back(std::async([&] { work(input, nullptr); }));
  }
  work(input, &progress);
  for (std::future<void>& helper : helpers) {
    helper.get();
  }
  input.go_past_pieces();
}

}  // namespace libzap::tools
