#pragma once

#include "support/bytes.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char* file, int line, const volatile void* memory,
                                        std::size_t size, const char* description);
#endif

namespace libzap {

// Tells the thread sanitizer of memory that is read while it is written, under a checksum.
inline void expect_races([[maybe_unused]] Bytes memory) {
#ifdef __SANITIZE_THREAD__
  AnnotateBenignRaceSized(__FILE__, __LINE__, memory.data(), memory.size(), "has a checksum");
#endif
}

}  // namespace libzap
