#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/immovable.hpp"

namespace libzap::test {

// An empty folder, which is removed with all that is then in it.
class Folder : Immovable {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "zap-test-XXXXXX") {
    EXPECT_NE(mkdtemp(path_.data()), nullptr);
  }
  ~Folder() {
    if (getpid() == owner_) {
      std::filesystem::remove_all(path_);
    }
  }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  pid_t owner_ = getpid();  // a forked child leaves it alone
};

}  // namespace libzap::test
