#pragma once

#include "protocol/protocol.hpp"

namespace libzap::daemon {

// Where a versioned region's values are collected from, or last were.
struct Source {
  enum class Kind : std::uint8_t { kNone, kProducer, kMirror };

  // A checkpoint keeps only the text. That names a producer by its identity, and another daemon's
  // region by its name in quotes.
  static Source from_checkpoint(const std::string& text) {
    return {text.starts_with('\'') ? Kind::kMirror : Kind::kProducer, text};
  }

  Kind kind = Kind::kNone;
  std::string text{};
  bool is_collected = false;         // a feed pulls from it now
  std::string stale_cause{};         // empty while the region is up to date
  std::vector<region::Hop> route{};  // of a mirror, from its source on
};

}  // namespace libzap::daemon
