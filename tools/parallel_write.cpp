#include "tools/parallel_write.hpp"

#include <algorithm>
#include <future>
#include <vector>

#include "cli/buffer.hpp"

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
      region_.write(offset_ + at, std::as_bytes(buffer.bytes()));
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
  if (length < kShortest) {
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
