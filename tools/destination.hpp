#pragma once

#include <optional>

#include "support/replacement.hpp"

namespace libzap::tools {

// What `zapctl read -o` writes to. A regular file stays as it was until commit(), and is then
// replaced. A pipe or a device gets the bytes as they come. All of this throws Failure.
class Destination : Immovable {
 public:
  explicit Destination(std::string path);

  [[nodiscard]] const File& file() const;
  [[nodiscard]] bool is_stream() const { return stream_.has_value(); }
  void commit();

 private:
  void overwrite_in_place(const File& content) const;

  const std::string path_;

  // It has one of these three.
  std::optional<Replacement> replacement_;
  std::optional<File> stream_;
  std::optional<File> spool_;  // for a regular file that no other can take the place of
};

}  // namespace libzap::tools
