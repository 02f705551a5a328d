#pragma once

#include "daemon/config/config.hpp"

namespace libzap::daemon {

// What the regions take of the configuration's limits. A *charge* is the memory that one region
// counts for.
class Usage {
 public:
  explicit Usage(Config::Limits limits) : limits_(std::move(limits)) {}

  void set_limits(const Config::Limits& limits) { limits_ = limits; }

  // These two throw Failure, and change nothing, if there is no room.
  void add(const std::string& name, std::uint64_t charge);
  void change(const std::string& name, std::uint64_t from, std::uint64_t to);

  void remove(std::uint64_t charge);

  [[nodiscard]] const Config::Limits& limits() const { return limits_; }
  [[nodiscard]] std::uint64_t memory() const { return memory_; }
  [[nodiscard]] std::uint64_t regions() const { return regions_; }

 private:
  Config::Limits limits_;
  std::uint64_t memory_ = 0;
  std::uint64_t regions_ = 0;
};

}  // namespace libzap::daemon
