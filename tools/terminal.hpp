// Output that zapctl shows only on a terminal.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::tools {

// Shows a progress bar on stderr once a transfer has proved to be long, and wipes it at the end.
// The transfer owns it, on the main thread.
class Progress : Immovable {
 public:
  explicit Progress(std::optional<std::uint64_t> total, bool wanted = true);
  ~Progress();

  void show(std::uint64_t done);

 private:
  using Clock = std::chrono::steady_clock;

  const std::optional<std::uint64_t> total_;
  const bool wanted_;
  const Clock::time_point began_ = Clock::now();
  Clock::time_point next_;
  bool shown_ = false;
};

// Formats bytes as lines of 16, and shows a run of equal lines as a star. zapctl read owns it, on
// the main thread.
class HexDump {
 public:
  explicit HexDump(std::uint64_t offset) : offset_(offset) {}

  // Returns the lines for `piece`. Only the last piece may end within a line.
  std::string add(Bytes piece);
  [[nodiscard]] std::string end() const;

 private:
  std::uint64_t offset_;
  std::string last_;
  bool skipping_ = false;
};

}  // namespace libzap::tools
