#pragma once

#include "support/bytes.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, const volatile void* memory,
                                        std::size_t size, const char* description);
#endif

// Hides a function from the thread sanitizer. Under no_sanitize, Clang still checks its atomics.
#if defined(__SANITIZE_THREAD__) && defined(__clang__)
#define ZAP_RACES_BY_DESIGN __attribute__((disable_sanitizer_instrumentation))
#else
#define ZAP_RACES_BY_DESIGN __attribute__((no_sanitize("thread")))
#endif

namespace libzap {

// Tells the thread sanitizer that `memory` is read while it is written, and that a checksum makes
// this safe.
inline void expect_races([[maybe_unused]] Bytes memory) {
#ifdef __SANITIZE_THREAD__
  AnnotateBenignRaceSized(__FILE__, __LINE__, memory.data(), memory.size(), "has a checksum");
#endif
}

}  // namespace libzap
