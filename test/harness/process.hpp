#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::test {

// A program, by its path from the build folder, with its output captured. It is killed if it
// outlives this, or the thread that started it, so a test that crashes leaves none behind.
class Process : Immovable {
 public:
  explicit Process(std::vector<std::string> command);
  ~Process();

  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;

  // The rest of the line on stderr that holds `text`, once there is one.
  std::string await(const std::string& text);

  [[nodiscard]] std::size_t resident_bytes() const;
  [[nodiscard]] std::size_t shared_bytes() const;  // of those, with other processes or files
  [[nodiscard]] std::size_t private_bytes() const;
  [[nodiscard]] std::chrono::milliseconds cpu_time() const;
  [[nodiscard]] pid_t pid() const { return pid_; }
  void signal(int number) const;
  void pause() const;  // returns once it has stopped

  // The exit status, or 128 plus the signal.
  int wait();
  bool exited();

 private:
  Fd out_;
  Fd err_;
  pid_t pid_ = -1;
  int status_ = -1;
};

}  // namespace libzap::test
