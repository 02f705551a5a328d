#pragma once

#include <unordered_map>
#include <vector>

#include "transports/rdma/wire.hpp"

namespace libzap::rdma {

// Returns how many blocks of kLongestWindow a range touches. The range must not be empty.
constexpr std::uint64_t blocks_in(std::uint64_t address, std::uint64_t length) {
  return (address + length - 1) / kLongestWindow - address / kLongestWindow + 1;
}

// The keys of those of the peer's maps that it has shared through several windows. A DataPath owns
// it, and uses it under the link's lock.
class KeyLists {
 public:
  // The key for an address, and how far it reaches from there.
  struct Reach {
    std::uint32_t key;
    std::uint64_t length;
  };

  // add_keys() collects the keys that come ahead of a share. complete() joins them to the share,
  // which has the first key. Both throw Failure if the peer's list is malformed.
  void add_keys(Bytes keys);
  bool complete(const Message& share);  // returns whether the share has a list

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
