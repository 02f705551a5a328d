// How fast each rail is, and which rail gets the next piece of a transfer.
#pragma once

#include <optional>
#include <span>

#include "support/bytes.hpp"
#include "support/time.hpp"

namespace libzap::region {

using Seconds = std::chrono::duration<double>;

// What a rail has delivered lately in one direction, for each second in which it had work.
class Throughput {
 public:
  void note_start(std::uint64_t bytes, Time now);

  // A piece that has failed, or has gone by another rail, is not `measured`.
  void note_end(std::uint64_t bytes, bool measured, Time now);
  void start_afresh();  // for a new connection

  // In bytes a second. It is 0 while it is unknown.
  [[nodiscard]] double rate() const;
  [[nodiscard]] std::uint64_t queued() const { return queued_; }

  // A rail that seems too slow for a share gets a piece now and then, in case it has recovered.
  [[nodiscard]] bool is_due_for_trial(Time now) const { return queued_ == 0 && now >= next_trial_; }

 private:
  double bytes_ = 0;
  Seconds busy_{};
  Time busy_since_;
  Time measured_at_;
  Time next_trial_;
  bool is_warm_ = false;  // the first piece may have had to register memory
  std::uint64_t queued_ = 0;
};

// A rail, as one transfer finds it.
struct RailLoad {
  double rate = 0;  // as in Throughput
  std::uint64_t queued = 0;
  Seconds round_trip{};
  std::size_t own_pieces = 0;  // that the transfer has on it
  bool is_due_for_trial = false;
  bool is_ready = true;  // or else it will be soon
};

struct Assignment {
  std::size_t rail;
  std::size_t bytes;
};

constexpr std::size_t kLongestPiece = 256 * kKiB;

// Chooses a rail for the next piece of the bytes that are `left`, so that all rails would finish
// together. Returns nothing if the transfer should first wait for one of its pieces.
std::optional<Assignment> assign_piece(std::span<const RailLoad> rails, std::uint64_t left);

// Whether that many bytes would go faster over all the rails than over the first alone. A rail
// whose rate is unknown, or that is due for a trial, is worth a try.
bool does_striping_pay(std::span<const RailLoad> rails, std::uint64_t bytes);

}  // namespace libzap::region
