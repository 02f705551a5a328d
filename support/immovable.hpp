#pragma once

namespace libzap {

// A base class that forbids copies and moves, for an object that others point to.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

}  // namespace libzap
