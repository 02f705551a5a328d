#pragma once

#include <atomic>
#include <cstdint>

#include "support/immovable.hpp"

namespace libzap::test {

// While one lives, the real RDMA device looks to the plugin like another kind, and holds it to
// that kind's limits. The data still moves through the real device.
struct DeviceMask : Immovable {
  struct Limits {
    bool windows = true;
    bool iwarp = false;
    int queue_depth = 0;  // each of these is the device's own if it is 0
    int read_depth = 0;
    std::uint32_t longest_transfer = 0;
    std::uint64_t longest_registration = 0;
    bool inline_data = true;
    bool global_atomics = false;  // it claims that its atomics are atomic against the processor
    bool roce_v1 = false;         // each GID is there again, as version 1, at kRoceV1Offset more
  };

  static constexpr unsigned kRoceV1Offset = 100;

  explicit DeviceMask(const Limits& limits);
  ~DeviceMask();

  // What the plugin has done since the mask was made.
  static inline std::atomic<int> doorbells;
  static inline std::atomic<int> requests;
  static inline std::atomic<int> signalled;
  static inline std::atomic<int> atomics;
  static inline std::atomic<unsigned> last_registration_flags;

  // Faults to come: the number of the request that cannot be posted, and an ibv_event_type for the
  // newest queue pair.
  static inline std::atomic<int> refused_request;
  static inline std::atomic<int> next_event = -1;
};

}  // namespace libzap::test
