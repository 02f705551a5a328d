#include "daemon/store/backing/generations.hpp"

#include <algorithm>

#include "protocol/key.hpp"

namespace libzap::daemon {

void extend(std::vector<region::Position>& lineage, const region::Position& newest) {
  constexpr std::size_t kMostKept = 16;
  if (!lineage.empty() && lineage.front().branch == newest.branch) {
    lineage.front() = newest;
    return;
  }
  lineage.insert(lineage.begin(), newest);
  lineage.resize(std::min(lineage.size(), kMostKept));
}

void Generations::restore(std::uint64_t generation, std::vector<region::Position> lineage) {
  current_ = generation;
  highest_ = std::max(highest_, generation);
  lineage_ = std::move(lineage);
}

void Generations::make_persistent(const Reservation& on_disk) {
  reserved_ = on_disk;
  highest_ = std::max(highest_, on_disk.ceiling);
}

GenerationsRecord Generations::hand_over() const {
  const Reservation on_disk = reserved_.value_or(Reservation());
  return {current_,
          highest_,
          commits_,
          branch_,
          lineage_,
          renumberings_,
          reserved_ ? 1U : 0U,
          on_disk.ceiling,
          on_disk.series};
}

void Generations::take_over(const GenerationsRecord& record) {
  current_ = record.current;
  highest_ = record.highest;
  commits_ = record.commits;
  branch_ = record.branch;
  lineage_ = record.lineage;
  renumberings_ = record.renumberings;
  if (record.is_reserved != 0) {
    reserved_ = Reservation{record.ceiling, record.series};
  }
}

// By the clock, so that restoring the same checkpoint twice does not lead to the same numbers.
void Generations::skip_far_ahead() {
  constexpr std::uint64_t kLeast = 1'000'000'000;
  highest_ = std::max(highest_ + kLeast, region::unix_ms());
}

Generations::Number Generations::choose(const Number& at_source) const {
  constexpr std::uint64_t kHighestTaken = std::uint64_t{1}
                                          << 62;  // so that counting on cannot wrap
  const std::uint64_t wanted = at_source.generation;
  const bool is_safe =
      !reserved_ || wanted > highest_ ||
      (wanted > current_ && at_source.series != 0 && at_source.series == reserved_->series);
  return wanted != 0 && wanted <= kHighestTaken && is_safe ? at_source : Number{highest_ + 1};
}

// The busier the region, the more it reserves, so that few commits wait for the disk.
std::optional<Reservation> Generations::reservation_for(const Number& number) const {
  constexpr std::uint64_t kBlock = 1000;
  if (!reserved_ ||
      (number.generation <= reserved_->ceiling && number.series == reserved_->series)) {
    return std::nullopt;
  }
  const std::uint64_t ceiling = (number.generation + commits_ + kBlock - 1) / kBlock * kBlock;
  return Reservation{std::max(ceiling, reserved_->ceiling), number.series};
}

std::uint64_t Generations::use(const Number& number) {
  if (number.generation <= current_) {  // a mirror's source has started again from 1
    ++renumberings_;
    lineage_.clear();
    branch_ = highest_ = 0;
  }
  if (branch_ == 0) {
    branch_ = region::random_id();
  }
  current_ = number.generation;
  highest_ = std::max(highest_, current_);
  ++commits_;
  extend(lineage_, {branch_, current_});
  return branch_;
}

void Generations::follow(const GenerationsRecord& of_primary) {
  current_ = of_primary.current;
  highest_ = reserved_ ? std::max(highest_, of_primary.highest) : of_primary.highest;
  commits_ = of_primary.commits;
  branch_ = of_primary.branch;
  lineage_ = of_primary.lineage;
  renumberings_ = of_primary.renumberings;
}

std::optional<Reservation> Generations::last_reservation() const {
  return reserved_ && reserved_->ceiling != highest_
             ? std::optional(Reservation{highest_, reserved_->series})
             : std::nullopt;
}

}  // namespace libzap::daemon
