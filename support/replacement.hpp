#pragma once

#include "support/file.hpp"
#include "support/immovable.hpp"

namespace libzap {

// Returns the path's parent, which is "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& path);

// Returns the path that symbolic links lead to, whether or not a file is there. It stops at a link
// in /proc, which stands for an open file and not for a path.
std::filesystem::path follow_links(std::filesystem::path path);

// A new file that replaces a regular one, whole or not at all. Programs that have the old file open
// or mapped keep it. The code that writes the file owns this object, and uses it from one thread at
// a time. The constructor and commit() throw Failure.
class Replacement : Immovable {
 public:
  // Creates the new file beside `target`, which must not be a link. Whenever the new file needs a
  // name of its own, that name is `temporary`. `mode` applies if there is no old file.
  Replacement(std::filesystem::path target, std::filesystem::path temporary, mode_t mode);
  ~Replacement();  // The destructor removes the new file, unless it has been committed.

  [[nodiscard]] const File& file() const { return file_; }

  // Gives the new file the old one's owner, group, mode and extended attributes, as far as this
  // user may. Then it syncs the new file and renames it to the target. The caller may then sync the
  // folder.
  void commit();

 private:
  File create(mode_t mode);

  const std::filesystem::path target_;
  const std::filesystem::path temporary_;
  bool named_ = false;
  const File file_;
};

}  // namespace libzap
