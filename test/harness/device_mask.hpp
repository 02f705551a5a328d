#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "support/immovable.hpp"

namespace libzap::test {

// While one lives, the real RDMA device looks to the plugin like another kind, and holds it to
// that kind's limits. The data still moves through the real device. A request that would crash the
// other kind, or corrupt data on it, aborts the process.
struct DeviceMask : Immovable {
  enum class Windows : std::uint8_t { kWorking, kNone, kOnlyClaimed };
  enum class Ipv6 : std::uint8_t { kWithIpv4, kAlone, kNone };  // what a listener on :: takes

  struct Limits {
    Windows windows = Windows::kWorking;
    int queue_depth = 0;  // each of these is the device's own if it is 0
    int read_depth = 0;
    std::uint32_t longest_transfer = 0;
    std::uint64_t longest_registration = 0;
    std::optional<std::uint32_t> longest_inline{};
    bool global_atomics = false;  // it claims that its atomics are atomic against the processor
    bool roce_v1 = false;         // each GID is there again, as version 1, at kRoceV1Offset more
    Ipv6 ipv6 = Ipv6::kWithIpv4;
    bool empty_part_is_huge = false;
    bool reserves_key_0 = false;
    bool reads_need_a_part = false;
    bool merges_write_and_send = false;  // if they are a whole chain, and then not inline
    bool refuses_posts_at_end = false;   // of the connection, and flushes nothing by itself
    bool copies_on_fork = true;          // as Linux does from 5.12 on
  };

  static constexpr unsigned kRoceV1Offset = 100;

  // While the file that this variable names exists, each registration of over kLarge bytes, or each
  // destruction of a queue pair, adds its thread's name to the file and waits.
  static constexpr const char* kRegistrationGate = "ZAP_TEST_REGISTRATION_GATE";
  static constexpr const char* kTeardownGate = "ZAP_TEST_TEARDOWN_GATE";
  static constexpr std::size_t kLarge = 4 << 20;

  explicit DeviceMask(const Limits& limits);
  ~DeviceMask();

  // What the plugin has done since the mask was made.
  static inline std::atomic<int> doorbells;
  static inline std::atomic<int> requests;
  static inline std::atomic<int> signalled;
  static inline std::atomic<int> atomics;
  static inline std::atomic<int> large_registrations;
  static inline std::atomic<unsigned> last_registration_flags;
  static inline std::atomic<bool> guards_forks;

  // Faults to come: the number of the request that cannot be posted, and an ibv_event_type for the
  // newest queue pair.
  static inline std::atomic<int> refused_request;
  static inline std::atomic<int> next_event = -1;
};

}  // namespace libzap::test
