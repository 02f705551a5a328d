// zapctl verify compares a region with a file.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>
#include <zap/cxx/region.hpp>

#include "cli/program.hpp"
#include "support/bytes.hpp"
#include "support/file.hpp"
#include "tools/output.hpp"
#include "tools/pipeline.hpp"
#include "tools/regions.hpp"
#include "tools/terminal.hpp"
#include "tools/transfer.hpp"

namespace libzap::tools {
namespace {

using cli::Exit;
using cli::Fatal;

struct Comparison {
  std::uint64_t equal = 0;  // bytes, before any difference
  std::string difference;
};

Comparison compare(const File& input, const Region& region, const Request& request) {
  const auto length = bytes_left_in(input);
  const std::uint64_t most = std::min(room_in(region, request), length.value_or(UINT64_MAX));
  std::vector<unsigned char> buffer(Pipeline::kPieceSize);
  Comparison found;
  Progress progress(length);
  Pipeline(region, request.offset).read(most, [&](Bytes piece) {
    const Bytes wanted(buffer.data(), input.read({buffer.data(), piece.size()}));
    if (std::memcmp(wanted.data(), piece.data(), wanted.size()) != 0) {
      const auto [ours, theirs] = std::ranges::mismatch(wanted, piece);
      found.equal += static_cast<std::uint64_t>(ours - wanted.begin());
      found.difference =
          fmt::format("the region has {:#04x}, and the file {:#04x}", *theirs, *ours);
      return false;
    }
    progress.show(found.equal += wanted.size());
    return wanted.size() == piece.size();
  });
  if (found.difference.empty() && found.equal == most && has_more(input)) {
    found.difference = most == room_in(region, request) ? "the region ends, and the file goes on"
                                                        : "the file has grown meanwhile";
  }
  return found;
}

}  // namespace

void verify_region(const Request& request) {
  const File input = open_input(request.file);
  with_fresh_starts(request, rewinder(input), [&](const RegionClient& client) {
    const Source source(client, request.region);
    Comparison found = compare(input, source.bytes, request);
    source.finish();
    if (source.generation && found.difference.empty() &&
        found.equal < room_in(source.bytes, request)) {
      found.difference = "the file ends, and the version goes on";
    }
    const bool same = found.difference.empty();
    if (request.json) {
      Json result = result_of(request, found.equal, source.generation);
      result.update(
          {{"equal", same}, {"differs_at", same ? Json() : Json(request.offset + found.equal)}});
      print_json(result);
    } else if (same) {
      cli::print_result(fmt::format("Info: {} bytes verified", found.equal));
    }
    if (!same) {
      throw Fatal(Exit::kFailed, "'{}' differs from {} at offset {}: {}", request.region,
                  input.name(), request.offset + found.equal, found.difference);
    }
  });
}

}  // namespace libzap::tools
