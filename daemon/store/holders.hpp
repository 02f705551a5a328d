#pragma once

#include "daemon/store/region.hpp"

namespace libzap::daemon {

// Names the owners that have the most memory, for a client that finds none left. The catalog owns
// it.
class Holders {
 public:
  // Returns a sentence to append, or "". It calls `list` only if the usage has changed.
  std::string name(const Usage& usage, const Space* space,
                   const std::function<std::vector<RegionPtr>()>& list);

 private:
  std::tuple<std::string, std::uint64_t, std::uint64_t> last_question_;
  std::string last_answer_;
};

// Names the clients that have holds of a region, in a sentence to append, or returns "".
std::string name_readers(const Region& region);

}  // namespace libzap::daemon
