#pragma once

#include <xxhash.h>

#include <optional>

#include "support/file.hpp"
#include "support/owned.hpp"

namespace libzap::tools {

// Reads a file once, and can then tell whether the file held all of those bytes at one time. Data
// from a pipe, a device or /proc is taken as it is. A command owns it, on the main thread. Its
// methods throw Failure.
class Input {
 public:
  enum class Change : std::uint8_t {
    kNone,
    kGrown,  // The file held those bytes, but more have been added.
    kOther
  };

  explicit Input(File file);

  [[nodiscard]] const File& file() const { return file_; }

  // Returns fewer bytes than were asked for only at the end of the file.
  [[nodiscard]] std::size_t read(MutableBytes into);

  // Returns how the file changed while it was being read. Call it after the last read().
  [[nodiscard]] Change change() const;

 private:
  using Hash = Owned<XXH3_state_t, XXH3_freeState>;

  static Hash new_hash();
  [[nodiscard]] bool reads_the_same_again() const;

  File file_;
  struct stat before_;
  off_t start_;
  std::uint64_t done_ = 0;
  Hash hash_;  // This hashes the bytes read so far, if the file is a regular one.
  // This is true if every change since the file was opened shows in its timestamps.
  bool timestamps_reliable_ = false;
};

}  // namespace libzap::tools
