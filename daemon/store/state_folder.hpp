#pragma once

#include <filesystem>
#include <optional>

#include "daemon/store/checkpoint.hpp"
#include "daemon/store/generations.hpp"

namespace libzap::daemon {

// Where checkpoints are kept. Threads may use it at once, for different regions. It throws Failure.
class StateFolder {
 public:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // Makes it if need be, locks it until this is destroyed, and clears away unfinished files.
  void claim();

  // The head of each checkpoint. It needs no claim.
  [[nodiscard]] std::vector<Checkpoint> survey() const;

  [[nodiscard]] std::string file_of(const std::string& name) const;
  [[nodiscard]] bool holds(const std::string& name) const;

  [[nodiscard]] Checksum load(const std::string& name, MutableBytes into) const;
  void verify(const std::string& name) const;

  // Of a versioned region. It is all zeros if none has been made.
  [[nodiscard]] Reservation reservation_of(const std::string& name) const;

  // On the disk when they return. A failed save leaves the previous checkpoint.
  [[nodiscard]] Checksum save(const Checkpoint& head, Bytes live) const;
  void reserve(const std::string& name, const Reservation& reservation) const;
  void erase(const std::string& name) const;

 private:
  [[nodiscard]] std::string reservation_file_of(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> files_ending(std::string_view suffix) const;

  std::filesystem::path path_;
  std::optional<File> lock_;
};

}  // namespace libzap::daemon
