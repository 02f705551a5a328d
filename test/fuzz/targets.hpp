// What scripts/fuzz runs. A target may throw Failure, which is how a parser refuses its input.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdio>
#include <cstdlib>

#include "support/bytes.hpp"
#include "support/failure.hpp"

namespace libzap::fuzz {

using Input = FuzzedDataProvider;
using Octets = std::vector<unsigned char>;

inline void promise(bool kept, const char* what) {
  if (!kept) {
    std::fprintf(stderr, "broken promise: %s\n", what);
    std::abort();
  }
}

// Mostly one of the few small values that mean something, and sometimes any.
template <typename T>
T small_or_any(Input& input) {
  const auto first = input.ConsumeIntegral<std::uint8_t>();
  return first < 240 ? T(first % 12) : input.ConsumeIntegral<T>();
}

void frames(Input& input);
void calls(Input& input);
void rdma_private_data(Input& input);
void rdma_messages(Input& input);
void rings(Input& input);
void shm_offers(Input& input);
void fabric_messages(Input& input);
void region_protocol(Input& input);
void checkpoints(Input& input);
void addresses(Input& input);

}  // namespace libzap::fuzz
