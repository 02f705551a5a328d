#pragma once

#include "support/file.hpp"
#include "support/immovable.hpp"

namespace libzap {

// Its parent, which is "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

// Where symbolic links lead, whether or not a file is there. It stops at a link of /proc, which
// stands for an open file and not for a path.
std::filesystem::path follow_links(std::filesystem::path path);

// A new file that takes the place of a regular one, whole or not at all. Programs that have the old
// one open or mapped keep it. All of this throws Failure.
class Replacement : Immovable {
 public:
  // The new file is made beside `target`, which is no link. While it needs a name of its own, that
  // is `temporary`. `mode` applies if there is no old file.
  Replacement(std::filesystem::path target, std::filesystem::path temporary, mode_t mode);
  ~Replacement();  // removes the new file, unless it has been committed

  [[nodiscard]] const File& file() const { return file_; }

  // Gives it the old file's owner, group, mode and extended attributes, as far as this user may,
  // puts it on the disk, and renames it. The caller may then sync the folder.
  void commit();

 private:
  File create(mode_t mode);

  const std::filesystem::path target_;
  const std::filesystem::path temporary_;
  bool named_ = false;
  const File file_;
};

}  // namespace libzap
