#include "transports/rdma/key_lists.hpp"

#include <algorithm>

#include "support/failure.hpp"

namespace libzap::rdma {

void KeyLists::add_keys(Bytes keys) {
  constexpr std::size_t kMostKeys = 1U << 18;
  count_ += keys.size() / sizeof(std::uint32_t);
  if (keys.size() % sizeof(std::uint32_t) != 0 || count_ > kMostKeys) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent a malformed list of keys, or too many");
  }
  for (std::size_t at = 0; at < keys.size(); at += sizeof(std::uint32_t)) {
    ahead_.push_back(load_be<std::uint32_t>(keys, at));
  }
}

bool KeyLists::complete(const Message& share) {
  std::vector<std::uint32_t> keys = std::exchange(ahead_, {});
  if (keys.empty() || share.key == 0) {  // its owner may have unmapped it in between
    count_ -= keys.size();
    return false;
  }
  keys.insert(keys.begin(), share.key);
  if (keys.size() != blocks_in(share.address, share.length)) {
    throw Failure(ZAP_ERR_TRANSPORT, "the peer sent {} keys for a map of {} bytes", keys.size(),
                  share.length);
  }
  List& list = lists_[share.key];
  count_ -= list.keys.empty() ? 0 : list.keys.size() - 1;
  list = {share.address / kLongestWindow, std::move(keys)};
  return true;
}

// An address beyond the list is the end of the map, or is of an earlier map with the same key.
KeyLists::Reach KeyLists::look_up(std::uint32_t first_key, std::uint64_t address) const {
  const List& list = lists_.at(first_key);
  const std::uint64_t index = address / kLongestWindow - list.first_block;
  return {list.keys[std::min<std::uint64_t>(index, list.keys.size() - 1)],
          kLongestWindow - address % kLongestWindow};
}

}  // namespace libzap::rdma
