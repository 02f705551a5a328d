// A program that links this can make `new` fail at random, inside the library and its plugins.
#pragma once

#include <cstdint>
#include <utility>

#include "support/immovable.hpp"

namespace libzap::test {

// From now on one allocation in `odds` fails, and now and then the next few as well. 0 ends that.
void starve(unsigned odds, std::uint64_t seed = 0);

std::uint64_t failed_allocations();

// While one lives, this thread's allocations are the program's own, and never fail; or with false,
// are the library's again.
class Shelter : Immovable {
 public:
  explicit Shelter(bool wanted = true) : before_(std::exchange(in_force, wanted)) {}
  ~Shelter() { in_force = before_; }

  static inline thread_local bool in_force = false;

 private:
  bool before_;
};

// Prints what went wrong, and aborts.
void require(bool holds, const char* invariant);

}  // namespace libzap::test
