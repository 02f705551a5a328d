#include "test/survival/walk/hunger.hpp"

#include <zap/ext.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <new>

namespace libzap::test {
namespace {

std::atomic<unsigned> failure_odds;
std::atomic<std::uint64_t> draws;
std::atomic<std::uint64_t> failures;

// Its atomics are relaxed, or they would hide races from ThreadSanitizer.
bool must_fail() {
  static thread_local unsigned streak = 0;
  const unsigned odds = failure_odds.load(std::memory_order_relaxed);
  if (odds == 0 || Shelter::in_force) {
    return false;
  }
  std::uint64_t draw = draws.fetch_add(1, std::memory_order_relaxed) * 0x9e3779b97f4a7c15;
  draw = (draw ^ draw >> 31) * 0xbf58476d1ce4e5b9 >> 32;
  if (streak == 0 && draw % odds == 0) {
    streak = draw / odds % 4 == 0 ? 5 : 1;
  }
  if (streak == 0) {
    return false;
  }
  --streak;
  failures.fetch_add(1, std::memory_order_relaxed);
  return true;
}

}  // namespace

void starve(unsigned odds, std::uint64_t seed) {
  draws = seed << 32;
  failure_odds = odds;
}

std::uint64_t failed_allocations() { return failures; }

void require(bool holds, const char* invariant) {
  if (!holds) {
    std::fprintf(stderr, "broken: %s (last error: %s)\n", invariant, zap_last_error());
    std::abort();
  }
}

}  // namespace libzap::test

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return libzap::test::must_fail() ? nullptr : std::malloc(std::max<std::size_t>(size, 1));
}

void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) {
    return memory;
  }
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }

void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
