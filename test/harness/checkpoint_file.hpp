#pragma once

#include <sys/mman.h>

#include "checkpoint/checkpoint.hpp"

namespace libzap::test {

inline File file_in_memory(std::string_view content = "") {
  File file(memfd_create("checkpoint", MFD_CLOEXEC), "'it'");
  file.write(region::bytes_of(content));
  return file;
}

// The checkpoint file of a versioned region, which gets a record for each value.
struct CheckpointFile {
  static constexpr std::size_t kSize = 3 * region::kBlockSize;

  void add(const std::string& value) {
    Checkpoint header{{"r", kSize, ZAP_REGION_PERSIST | ZAP_REGION_VERSIONED, {}}};
    header.version = {values.size() + 1, value.size()};
    const std::string padded = value + std::string(64, '\0');  // aligned, as a region's memory is
    const Bytes live = region::bytes_of(padded).first(value.size());
    const region::BlockSet blocks = blocks_that_differ(
        region::hashes_of(live), values.empty() ? hashes_of_zeros(live.size()) : saved.hashes);
    saved = values.empty() ? write_checkpoint(file, header, live, blocks)
                           : append_checkpoint(file, saved, header, live, blocks);
    values.push_back(value);
    ends.push_back(saved.end);
  }

  [[nodiscard]] std::string bytes() const {
    file.seek(0);
    return file.read_all(saved.end);
  }

  // Returns how many of the records count in a file with that content, or -1 if it does not restore
  // the value of the last of them.
  [[nodiscard]] int records_in(const File& copy) const {
    std::string memory(kSize, '\0');
    const Saved found =
        read_checkpoint(copy, {reinterpret_cast<unsigned char*>(memory.data()), kSize});
    const std::string& value = values.at(found.header.version.generation - 1);
    const bool whole = memory == value + std::string(kSize - value.size(), '\0') &&
                       found.hashes == region::hashes_of(region::bytes_of(value));
    return whole ? static_cast<int>(found.header.version.generation) : -1;
  }

  File file = file_in_memory();
  Saved saved;
  std::vector<std::string> values;
  std::vector<std::uint64_t> ends;  // of the records
};

}  // namespace libzap::test
