#pragma once

#include <filesystem>
#include <optional>

#include "daemon/store/disk/checkpoint.hpp"

namespace libzap::daemon {

// What a persistent region has on disk about its generations, before it uses them.
struct Reservation {
  std::uint64_t ceiling = 0;  // no higher generation has been used
  std::uint64_t series = 0;   // the source's, if the newest version has its number from there
};

// The folder in which checkpoints are kept. Several threads may use it at once, for different
// regions. Its functions throw Failure.
class StateFolder {
 public:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // Makes the folder if need be, locks it for this object's life, and clears away unfinished files.
  void create_and_lock();

  // Reads the header of each checkpoint. This works without create_and_lock().
  [[nodiscard]] std::vector<Checkpoint> survey() const;

  [[nodiscard]] std::string file_of(const std::string& name) const;
  [[nodiscard]] bool has_checkpoint(const std::string& name) const;

  [[nodiscard]] Checksum load(const std::string& name, MutableBytes into) const;
  void verify(const std::string& name) const;

  // A versioned region's reservation, which is all zeros if none has been made.
  [[nodiscard]] Reservation reservation_of(const std::string& name) const;

  // These three return once the change is on the disk. A failed save leaves the previous
  // checkpoint.
  [[nodiscard]] Checksum save(const Checkpoint& header, Bytes live) const;
  void save_reservation(const std::string& name, const Reservation& reservation) const;
  void erase(const std::string& name) const;

 private:
  [[nodiscard]] std::string reservation_file_of(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> files_ending(std::string_view suffix) const;

  std::filesystem::path path_;
  std::optional<File> lock_;
};

}  // namespace libzap::daemon
