#pragma once

#include <mutex>
#include <vector>

#include "support/file.hpp"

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

  // Several threads may read a regular file with read_at(), where `offset` counts from the position
  // that the file had at first. Between them they must read its first bytes once each, and
  // go_past_pieces() then lets read() continue after those.
  void read_at(std::uint64_t offset, MutableBytes into);
  void go_past_pieces() const { file_.seek(start_ + static_cast<off_t>(done_)); }

  // Returns how the file changed while it was being read. Call it after the last read().
  [[nodiscard]] Change change() const;

 private:
  struct Piece {
    std::uint64_t offset;
    std::size_t length;
    std::uint64_t hash;
  };

  void note(std::uint64_t offset, Bytes bytes);
  [[nodiscard]] bool reads_the_same_again() const;

  File file_;
  struct stat before_;
  off_t start_;
  std::mutex mutex_;  // This guards the next two members during read_at().
  std::uint64_t done_ = 0;
  std::vector<Piece> pieces_;  // These are what has been read, if the file is a regular one.
  // This is true if every change since the file was opened shows in its timestamps.
  bool timestamps_reliable_ = false;
};

}  // namespace libzap::tools
