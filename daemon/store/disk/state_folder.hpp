#pragma once

#include <filesystem>
#include <optional>
#include <set>

#include "checkpoint/checkpoint.hpp"

namespace libzap::daemon {

// What a persistent region has on disk about its generations, before it uses them.
struct Reservation {
  std::uint64_t ceiling = 0;  // no higher generation has been used
  std::uint64_t series = 0;   // the source's, if the newest version has its number from there
};

// A region whose checkpoint was up to date at a clean stop, and so was not written again.
struct CleanStop {
  std::string seal;                   // of that checkpoint
  std::vector<std::uint64_t> intact;  // which replaces the one in its header

  static auto fields(auto& self) { return std::tie(self.seal, self.intact); }
};

// The folder in which checkpoints are kept. Several threads may use it at once, for different
// regions. Its functions throw Failure.
class StateFolder {
 public:
  explicit StateFolder(std::filesystem::path path) : path_(std::move(path)) {}

  // Makes the folder if need be, locks it for this object's life, and clears away unfinished files.
  void create_and_lock();

  // At a restart in place, the lock passes from one daemon to the next.
  void adopt_lock(File lock) { lock_ = std::move(lock); }
  [[nodiscard]] const File* lock() const { return lock_ ? &*lock_ : nullptr; }
  [[nodiscard]] std::string path() const { return path_; }

  // Reads the header of each checkpoint, but for the files in `known`. This works without the lock.
  [[nodiscard]] std::vector<Checkpoint> survey(const std::set<std::string>& known = {}) const;

  [[nodiscard]] std::string file_of(const std::string& name) const;
  [[nodiscard]] bool has_checkpoint(const std::string& name) const;

  [[nodiscard]] Saved load(const std::string& name, MutableBytes into) const;
  [[nodiscard]] Saved verify(const std::string& name) const { return load(name, {}); }

  // Whether nobody has changed, replaced or removed the file since.
  [[nodiscard]] bool still_has(const Saved& saved) const;

  // A versioned region's reservation, which is all zeros if none has been made.
  [[nodiscard]] Reservation reservation_of(const std::string& name) const;

  // Whether a record may be added to the file, which zapd still has.
  [[nodiscard]] bool may_append(const Saved& saved) const;

  // These return once the change is on the disk. After a failure, the file has what it had before.
  // `blocks` are as for write_checkpoint() and append_checkpoint().
  [[nodiscard]] Saved replace(const Checkpoint& header, Bytes live,
                              const region::BlockSet& blocks) const;
  void append(Saved& saved, const Checkpoint& header, Bytes live,
              const region::BlockSet& blocks) const;
  void sync(Saved& saved) const;
  void save_clean_stops(const std::vector<CleanStop>& stops) const;
  void save_reservation(const std::string& name, const Reservation& reservation) const;
  void erase(const std::string& name) const;

  // A region is renamed by writing its new checkpoint between these two. If zapd is killed
  // meanwhile, the next create_and_lock() keeps the newest checkpoint that is whole.
  void begin_rename(const std::string& name, const std::string& new_name) const;
  void end_rename(const std::string& name) const;

  // A restart in place fills this folder between these two, if `from` names an earlier one. No
  // other start may use the folder meanwhile.
  void begin_move(const std::string& from) const;
  void end_move() const;
  [[nodiscard]] bool is_being_filled() const;
  void check_move_has_ended() const;

 private:
  [[nodiscard]] std::string reservation_file_of(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> files_ending(std::string_view suffix) const;
  [[nodiscard]] std::vector<CleanStop> clean_stops() const;
  [[nodiscard]] std::filesystem::path rename_file_of(const std::string& name) const;
  void finish_rename(const std::filesystem::path& note) const;

  std::filesystem::path path_;
  std::optional<File> lock_;
};

}  // namespace libzap::daemon
