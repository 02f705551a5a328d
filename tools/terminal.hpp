// What only a terminal is shown.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::tools {

// A bar on stderr, once a transfer has proved to be long. It is wiped at the end.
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

// Lines of 16 bytes. A run of equal lines is shown as a star.
class HexDump {
 public:
  explicit HexDump(std::uint64_t offset) : offset_(offset) {}

  // Only the last piece may end within a line.
  std::string add(Bytes piece);
  [[nodiscard]] std::string end() const;

 private:
  std::uint64_t offset_;
  std::string last_;
  bool skipping_ = false;
};

}  // namespace libzap::tools
