// The file in memory by which zapd passes its records to its successor. All of this throws Failure.
#pragma once

#include "daemon/handover/records.hpp"

namespace libzap::daemon {

// Names the file's descriptor, in the successor's environment.
inline constexpr const char* kHandoverVariable = "ZAPD_HANDOVER";

// The old daemon's side. The main thread fills it.
class HandoverWriter {
 public:
  // A *rehearsal* is for the successor's check. It has no content, and passes no descriptor.
  enum class Purpose : bool { kRehearsal, kRestart };

  explicit HandoverWriter(Purpose purpose);

  [[nodiscard]] bool is_rehearsal() const { return purpose_ == Purpose::kRehearsal; }

  // Returns the number for a record. The descriptor must stay open until the restart.
  std::uint64_t pass(int descriptor);

  template <region::Message Record>
  void add(const Record& record) {
    unwritten_ += region::encode(record);
    if (unwritten_.size() >= kMiB) {
      flush();
    }
  }
  void flush();

  [[nodiscard]] const File& file() const { return file_; }
  [[nodiscard]] const std::vector<int>& descriptors() const { return descriptors_; }

 private:
  const Purpose purpose_;
  const File file_;
  std::string unwritten_;
  std::vector<int> descriptors_;
};

// The successor's side. Whoever reads a descriptor from a record takes that over.
class Handover {
 public:
  // Returns nothing unless this process is a successor. There must be only one thread so far.
  static std::optional<Handover> inherit();

  explicit Handover(File file);

  [[nodiscard]] const DaemonRecord& daemon() const { return daemon_; }
  void for_each_region(const std::function<void(const RegionRecord&)>& use) const;

  // Whether that path leads to the state folder of the old daemon.
  [[nodiscard]] bool had_folder(const std::string& path) const;

 private:
  std::string read_record(off_t& position) const;

  File file_;
  DaemonRecord daemon_;
  off_t regions_at_ = 0;
};

}  // namespace libzap::daemon
