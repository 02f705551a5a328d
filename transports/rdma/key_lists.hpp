#pragma once

#include <unordered_map>
#include <vector>

#include "transports/rdma/wire.hpp"

namespace libzap::rdma {

// How many blocks of kLongestWindow a range touches, which is not empty.
constexpr std::uint64_t blocks_in(std::uint64_t address, std::uint64_t length) {
  return (address + length - 1) / kLongestWindow - address / kLongestWindow + 1;
}

// The keys of those of the peer's maps that it has shared through several windows.
class KeyLists {
 public:
  // The key for an address, and how far it reaches from there.
  struct Reach {
    std::uint32_t key;
    std::uint64_t length;
  };

  // Keys come ahead of their share, which has the first. Both throw Failure for a faulty peer.
  void add_keys(Bytes keys);
  bool complete(const Message& share);  // whether it has a list

  [[nodiscard]] Reach look_up(std::uint32_t first_key, std::uint64_t address) const;

 private:
  struct List {
    std::uint64_t first_block = 0;
    std::vector<std::uint32_t> keys;
  };

  std::vector<std::uint32_t> ahead_;
  std::unordered_map<std::uint32_t, List> lists_;  // by the first key, which a device reuses
  std::size_t count_ = 0;
};

}  // namespace libzap::rdma
