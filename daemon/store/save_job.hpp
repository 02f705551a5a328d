#pragma once

#include "daemon/store/backing/backing.hpp"

namespace libzap::daemon {

// A worker's part of one checkpoint. It writes nothing if the file is up to date, and otherwise
// adds the blocks that have changed. Once the file has grown enough, it makes a new one.
struct SaveJob {
  // Throws Failure.
  void run(Snapshot& snapshot);

  const StateFolder& folder;
  std::optional<Saved>& saved;  // what the file holds, if that is known
  Checkpoint header;
  bool is_last = false;

  std::optional<std::uint64_t> written{};  // how many bytes, unless the file was left alone

 private:
  void write(Bytes live, const region::HashList& hashes);
  [[nodiscard]] bool lacks_only_the_source(const region::HashList& hashes) const;
};

}  // namespace libzap::daemon
