// What zapctl write, read and verify share.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <zap/cxx/region.hpp>

#include "support/file.hpp"
#include "tools/output.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {

// Opens a file for reading. The path "-" means standard input.
File open_input(const std::string& path);

// Returns how many bytes of a regular file are still unread. Returns nothing for any other kind of
// file, and for one that seems to have no more, because the files in /proc claim to be empty.
std::optional<std::uint64_t> bytes_left_in(const File& file);

// Returns whether a File or an Input has another byte, and consumes that byte.
bool has_more(auto& file) {
  unsigned char byte = 0;
  return file.read({&byte, 1}) == 1;
}

// Returns how many bytes the region has from --offset on. Throws Fatal if that lies outside it.
std::uint64_t bytes_from_offset(const Region& region, const Arguments& args);

bool is_versioned(const Region& region);

// A raw region has no generation.
using Generation = std::optional<std::uint64_t>;

// Returns the fields of the JSON result that all three commands print.
Json result_of(const Arguments& args, std::uint64_t bytes, Generation generation);

// A region that is open for reading. If it is versioned, its current version is held until
// finish(). One attempt of a command owns it, on the main thread.
struct ReadSource {
  ReadSource(const RegionClient& client, const std::string& name);

  // Releases the version. Throws unless all the bytes that were read belong to that version.
  void finish() const;

  Region bytes;
  Generation generation;
  std::size_t piece_size;  // for a Pipeline
};

// Connects to the daemon and runs `transfer`. A hold or a draft ends with its connection. In that
// case `transfer` runs again on the next connection, if `rewind` can take its file back to the
// start.
void run_with_retries(const Arguments& args, const std::function<bool()>& rewind,
                      const std::function<void(const RegionClient&)>& transfer);

// Returns a function that seeks `file` back to its present position, and says whether it could.
std::function<bool()> rewinder(const File& file);

}  // namespace libzap::tools
