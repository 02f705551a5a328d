#pragma once

#include "libzap/region/history.hpp"
#include "libzap/region/route.hpp"
#include "support/async/async_mutex.hpp"
#include "support/shared_memory.hpp"

namespace libzap::region {

// The pointer that zap_region_map() gives. It follows its region at the same address. A
// RemoteMemory owns it, and any thread may use it.
class Pointer : Immovable {
 public:
  // `mutex` guards `history`, and also the mapping, so that the two change together.
  Pointer(Route& route, const Target& target, unsigned access, QuickMutex& mutex, History& history)
      : route_(route), target_(target), access_(access), mutex_(mutex), history_(history) {}

  // Maps the region if need be. `self` is this object, with a share in its owner.
  Task<void*> map(std::shared_ptr<Pointer> self);
  void unmap();

  // Puts the region's present memory behind the pointer, if there is a pointer.
  Task<> follow(Connection& connection);

  // Whether the described region is no longer in the memory behind the pointer.
  bool is_behind(const Description& description);

 private:
  struct Attached {
    Description description;
    Mapping mapping;  // empty if the connection cannot give one
    std::string address;
  };

  Task<Attached> attach(Connection& connection);
  void install(Attached& attached);
  void replace_pages(Attached& attached);
  bool is_mapped();

  Route& route_;
  const Target& target_;
  const unsigned access_;

  AsyncMutex attaching_;              // so that older memory never replaces newer
  const Client* follower_ = nullptr;  // the member whose Follower has it; under attaching_

  QuickMutex& mutex_;
  History& history_;
  Mapping mapping_;
  std::uint64_t placement_ = 0;  // names the memory behind the pointer
};

}  // namespace libzap::region
