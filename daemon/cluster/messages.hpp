// The requests of one member to another. protocol/protocol.hpp lists the calls.
#pragma once

#include "daemon/handover/records.hpp"

namespace libzap::daemon {

// The receiver first waits until its directory has that revision.
struct CopyRequest {
  std::string name;
  std::uint64_t id = 0;
  std::uint64_t revision = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.id, self.revision); }
};

// Asks for a copy that a push can fill. The record already lists the receiver among the others.
struct PlaceRequest {
  CopyRequest copy;
  std::uint64_t shard = 0;
  std::vector<std::uint64_t> intact{};  // of a raw region that moves, as in Description

  static auto fields(auto& self) { return std::tie(self.copy, self.shard, self.intact); }
};

// Has the receiver fetch what it lacks of a version, or all of a raw region.
struct PushRequest {
  static constexpr std::size_t kLongestValue = 32 * kKiB;

  CopyRequest copy;
  std::uint64_t epoch = 0;   // of the placement
  std::uint64_t serial = 0;  // counts the sender's pushes
  std::uint64_t syncs = 0;   // 1 if the receiver is to write a checkpoint too
  std::uint64_t size = 0;    // of the region
  region::Version version{};
  GenerationsRecord generations{};
  std::string value{};  // if it is short

  static auto fields(auto& self) {
    return std::tie(self.copy, self.epoch, self.serial, self.syncs, self.size, self.version,
                    self.generations, self.value);
  }
};

}  // namespace libzap::daemon
