#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>

#include "support/bytes.hpp"
#include "support/failure.hpp"
#include "support/fd.hpp"

namespace libzap {

// An open file, whose calls carry on until they are whole. A Failure names the file.
class File {
 public:
  static File open(const std::string& path, int flags, mode_t mode = S_IRUSR | S_IWUSR);

  // A copy of a descriptor that the process already has, under a name such as "standard input".
  static File inherit(int fd, std::string name);

  // A file without a name, in the folder for temporary files.
  static File temporary();

  File(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }  // a path is in quotes
  [[nodiscard]] struct stat status() const;

  // Fewer bytes than asked for only at the end.
  [[nodiscard]] std::size_t read(MutableBytes into) const;
  [[nodiscard]] std::string read_all(std::size_t most) const;

  void write(Bytes bytes) const;
  void sync() const;
  void seek(off_t offset) const;

  // Writes what is left of `source`, up to `most` bytes, and returns how many that was.
  [[nodiscard]] std::uint64_t copy_from(const File& source, std::uint64_t most = UINT64_MAX) const;

  // For errno, after a call such as "cannot lock".
  [[nodiscard]] Failure failure(std::string_view what) const;

 private:
  void await(short events, std::string_view what) const;

  Fd fd_;
  std::string name_;
};

// For errno, after a call such as "cannot remove".
Failure path_failure(std::string_view what, const std::filesystem::path& path, int error = errno);

// Each puts its result on the disk. New folders are for their owner alone.
void sync_folder(const std::filesystem::path& path);
void make_folders(const std::filesystem::path& path);

}  // namespace libzap
