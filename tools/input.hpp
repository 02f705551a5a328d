#pragma once

#include <xxhash.h>

#include <optional>

#include "support/file.hpp"
#include "support/owned.hpp"

namespace libzap::tools {

// A file that is read once, and can then tell whether it held those bytes at one time. What comes
// from a pipe, a device or /proc is taken as it is. All of this throws Failure.
class Input {
 public:
  enum class Change : std::uint8_t {
    kNone,
    kGrown,  // it held those bytes, but more has been added
    kOther
  };

  explicit Input(File file);

  [[nodiscard]] const File& file() const { return file_; }

  // Fewer bytes than asked for only at the end.
  [[nodiscard]] std::size_t read(MutableBytes into);

  // After the last read.
  [[nodiscard]] Change change() const;

 private:
  using Hash = Owned<XXH3_state_t, XXH3_freeState>;

  static Hash new_hash();
  [[nodiscard]] bool reads_the_same_again() const;

  File file_;
  struct stat before_;
  off_t start_;
  std::uint64_t done_ = 0;
  Hash hash_;                         // of what has been read of a regular file
  bool timestamps_reliable_ = false;  // of every change since it was opened
};

}  // namespace libzap::tools
