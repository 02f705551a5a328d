#pragma once

#include <optional>

#include "support/replacement.hpp"

namespace libzap::tools {

// The file that `zapctl read -o` writes to. A regular file stays as it was until commit(), and is
// then replaced. A pipe or a device gets the bytes as they come. The command owns it, on the main
// thread. The constructor and commit() throw Failure.
class Destination : Immovable {
 public:
  explicit Destination(std::string path);

  [[nodiscard]] const File& file() const;
  [[nodiscard]] bool is_stream() const { return stream_.has_value(); }
  void commit();

 private:
  void overwrite_in_place(const File& content) const;

  const std::string path_;

  // Exactly one of these three is set.
  std::optional<Replacement> replacement_;
  std::optional<File> stream_;
  // The spool collects the data for a regular file that cannot be replaced.
  std::optional<File> spool_;
};

}  // namespace libzap::tools
