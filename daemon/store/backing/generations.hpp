#pragma once

#include <optional>

#include "daemon/handover/records.hpp"
#include "daemon/store/disk/state_folder.hpp"

namespace libzap::daemon {

// Numbers the versions of one region, on the main thread.
//
// A mirror takes its source's numbers. A persistent region never uses a number for a second value:
// after a crash it goes on above its reservation, and it numbers a mirrored version itself if the
// source's number might have been used here for another.
class Generations {
 public:
  // A generation, and the series that it is from. Either is 0 where there is no source.
  struct Number {
    std::uint64_t generation = 0;
    std::uint64_t series = 0;
  };

  void restore(std::uint64_t generation, std::vector<region::Position> lineage);
  void make_persistent(const Reservation& on_disk);
  [[nodiscard]] GenerationsRecord hand_over() const;
  void take_over(const GenerationsRecord& record);

  // Whether the restored generation is above the reservation. If so, the reservation was lost, and
  // any number may have been used.
  [[nodiscard]] bool is_unreserved() const { return reserved_ && reserved_->ceiling < current_; }
  void skip_far_ahead();

  [[nodiscard]] Number choose(const Number& at_source) const;

  // What must be on disk before that number is used, if it is not there yet.
  [[nodiscard]] std::optional<Reservation> reservation_for(const Number& number) const;
  void note(const Reservation& on_disk) { reserved_ = on_disk; }

  // Returns the new version's branch.
  std::uint64_t use(const Number& number);

  // Makes a replica go on from where its primary is.
  void follow(const GenerationsRecord& of_primary);

  // For a clean stop: a reservation that ends at the last number used, unless that is on disk.
  [[nodiscard]] std::optional<Reservation> last_reservation() const;

  [[nodiscard]] const std::vector<region::Position>& lineage() const { return lineage_; }
  [[nodiscard]] std::uint64_t renumberings() const { return renumberings_; }

 private:
  std::uint64_t current_ = 0;
  std::uint64_t highest_ = 0;  // that may ever have been used
  std::uint64_t commits_ = 0;
  std::optional<Reservation> reserved_;  // if it is persistent
  std::uint64_t branch_ = 0;
  std::vector<region::Position> lineage_;
  std::uint64_t renumberings_ = 0;
};

// Puts `newest` at the front of a lineage, in place of any position on its branch. The oldest
// positions are forgotten.
void extend(std::vector<region::Position>& lineage, const region::Position& newest);

}  // namespace libzap::daemon
