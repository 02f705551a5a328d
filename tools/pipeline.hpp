#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>
#include <zap/cxx/region.hpp>

#include "cli/buffer.hpp"
#include "support/bytes.hpp"

namespace libzap::tools {

// Streams bytes to or from a region through a few buffers, so that the file and the network are
// busy at the same time. A command makes one for each transfer, and uses it on the main thread.
class Pipeline {
 public:
  Pipeline(const Region& region, std::uint64_t offset, std::size_t piece_size = kShortPiece);

  // Rails fall idle between two pieces, so a client that has several gets longer ones.
  static std::size_t piece_size_for(const RegionClient& client);

  // Each transfers `limit` bytes. write() stops early if `fill` does not fill a whole buffer, and
  // read() stops early if `use` returns false.
  using Fill = std::function<std::size_t(MutableBytes)>;
  void write(std::uint64_t limit, const Fill& fill);
  void read(std::uint64_t limit, const std::function<bool(Bytes)>& use);

  // For a draft: write() leaves out the blocks that it has.
  void send_only_changes() { only_changes_ = true; }

  // For a hold: read() lets `fill` put likely content in each buffer, and fetches what differs.
  void start_from(Fill fill) { guess_ = std::move(fill); }

  // Returns how many bytes have arrived, counted from the start up to the first gap.
  [[nodiscard]] std::uint64_t done() const { return done_; }
  [[nodiscard]] std::uint64_t moved() const { return moved_; }  // what was not left out
  [[nodiscard]] bool has_started() const { return started_ > 0; }

 private:
  static constexpr std::size_t kShortPiece = kMiB;

  struct Slot {
    MutableBytes bytes;
    std::optional<Future<void>> arrival;  // unless nothing had to move
  };

  Slot& next_slot(std::uint64_t limit);
  std::vector<Range> ranges_to_move(const Slot& slot, bool compare);
  Bytes await_oldest();
  [[nodiscard]] bool is_full() const { return started_ - ended_ == slots_.size(); }

  const Region& region_;
  const std::uint64_t offset_;
  const std::size_t piece_size_;
  std::array<Slot, 4> slots_;
  // Some processors read a file five times as slowly into memory that is just off a page's start.
  const cli::Buffer buffer_;
  std::size_t started_ = 0;
  std::size_t ended_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t done_ = 0;
  std::uint64_t moved_ = 0;
  bool only_changes_ = false;
  Fill guess_;
};

}  // namespace libzap::tools
