#pragma once

#include <sys/stat.h>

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

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& name() const { return name_; }  // a path is in quotes
  [[nodiscard]] struct stat status() const;

  // Fewer bytes than asked for only at the end.
  [[nodiscard]] std::size_t read(MutableBytes into) const;
  [[nodiscard]] std::string read_all(std::size_t most) const;

  void write(Bytes bytes) const;
  void sync() const;

  // For errno, after a call such as "cannot lock".
  [[nodiscard]] Failure failure(std::string_view what) const;

 private:
  File(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}

  void await(short events, std::string_view what) const;

  Fd fd_;
  std::string name_;
};

}  // namespace libzap
