#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/fd.hpp"

namespace libzap {

// Owns an open file. Reads and writes continue after a partial transfer, and an error is thrown as
// a Failure that names the file. Threads that share a File also share its position.
class File {
 public:
  static File open(const std::string& path, int flags, mode_t mode = S_IRUSR | S_IWUSR);

  // Duplicates a descriptor that the process already has, under a name such as "standard input".
  static File inherit(int fd, std::string name);

  // Creates a file without a name, in the folder for temporary files.
  static File temporary();

  File(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }  // A path comes in quotes.
  [[nodiscard]] struct stat status() const;

  // Returns fewer bytes than were asked for only at the end of the file.
  [[nodiscard]] std::size_t read(MutableBytes into) const;
  [[nodiscard]] std::size_t read_at(off_t position, MutableBytes into) const;  // does not seek
  [[nodiscard]] std::string read_all(std::size_t most) const;

  void write(Bytes bytes) const;
  void sync() const;
  void seek(off_t offset) const;

  // Writes what is left of `source`, up to `most` bytes, and returns how many that was.
  [[nodiscard]] std::uint64_t copy_from(const File& source, std::uint64_t most = UINT64_MAX) const;

  // Returns a Failure for the current errno. `what` is a phrase such as "cannot lock".
  [[nodiscard]] Failure failure(std::string_view what) const;

 private:
  template <typename ReadSome>
  std::size_t fill(MutableBytes into, const ReadSome& read_some) const;
  void await(short events, std::string_view what) const;

  Fd fd_;
  std::string name_;
};

// Returns a Failure for a call on `path` that failed. `what` is a phrase such as "cannot remove".
Failure path_failure(std::string_view what, const std::filesystem::path& path, int error = errno);

// Both functions sync their result to the disk. Only its owner has access to a new folder.
void sync_folder(const std::filesystem::path& path);
void make_folders(const std::filesystem::path& path);

}  // namespace libzap
