#pragma once

#include "daemon/store/catalog.hpp"

namespace libzap::daemon {

// Brings the catalog into line with the regions that a configuration declares. A reload calls
// create_new(), and if that works, apply() and make_persistent().
class Declarations {
 public:
  Declarations(Catalog& catalog, Checkpointer& checkpointer)
      : catalog_(catalog), checkpointer_(checkpointer) {}

  // Checks the declarations, and makes all the regions that they add, or none.
  Task<> create_new(const Config& config);

  // Takes over the limits, the interval and the rights.
  void apply(const Config& config);

  // Makes each existing region persistent that is now declared so. Its first checkpoint, or the
  // refusal, goes to `steps`.
  void make_persistent(const Config& config, TaskGroup& steps);

  // Counts the regions that have content and are declared persistent, but are not.
  [[nodiscard]] std::size_t count_awaiting_persistence(const Config& config) const;

  // Names the changes that only a restart can apply.
  [[nodiscard]] std::vector<std::string> unapplied(const Config& config) const;

 private:
  void check_may_persist(const Region& region, const Declaration& declared) const;

  Catalog& catalog_;
  Checkpointer& checkpointer_;
};

}  // namespace libzap::daemon
