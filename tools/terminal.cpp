#include "tools/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "support/units.hpp"

namespace libzap::tools {
namespace {

constexpr const char* kWipeLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::optional<std::uint64_t> total, bool wanted)
    : total_(total),
      wanted_(wanted && isatty(STDERR_FILENO) != 0),
      next_(began_ + std::chrono::milliseconds(300)) {}

Progress::~Progress() {
  if (shown_) {
    std::fputs(kWipeLine, stderr);
  }
}

void Progress::show(std::uint64_t done) {
  constexpr std::size_t kWidth = 30;
  const auto now = Clock::now();
  if (!wanted_ || now < next_) {
    return;
  }
  next_ = now + std::chrono::milliseconds(100);
  shown_ = true;
  std::string line = format_size(done);
  if (total_ && done <= *total_ && *total_ > 0) {
    const double share = static_cast<double>(done) / static_cast<double>(*total_);
    line = fmt::format("[{:<{}}] {:3.0f}%  {} of {}",
                       std::string(static_cast<std::size_t>(share * kWidth), '#'), kWidth,
                       100 * share, line, format_size(*total_));
  }
  const double rate =
      static_cast<double>(done) / std::chrono::duration<double>(now - began_).count();
  fmt::print(stderr, "{}{}, {}/s\r", kWipeLine, line,
             format_size(static_cast<std::uint64_t>(rate)));
}

std::string HexDump::add(Bytes piece) {
  constexpr std::size_t kLine = 16;
  std::string text;
  for (std::size_t start = 0; start < piece.size(); start += kLine) {
    const Bytes bytes = piece.subspan(start, std::min(kLine, piece.size() - start));
    const std::uint64_t offset = std::exchange(offset_, offset_ + bytes.size());
    const std::string_view line(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (line == last_) {
      text += std::exchange(skipping_, true) ? "" : "*\n";
      continue;
    }
    last_ = line;
    skipping_ = false;
    std::string digits;
    std::string letters;
    for (const unsigned char byte : bytes) {
      digits += fmt::format("{}{:02x}", letters.size() % 8 == 0 ? "  " : " ", byte);
      letters += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    text += fmt::format("{:08x}{:<50}  |{}|\n", offset, digits, letters);
  }
  return text;
}

std::string HexDump::end() const { return fmt::format("{:08x}\n", offset_); }

}  // namespace libzap::tools
