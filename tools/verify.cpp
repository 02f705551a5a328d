// zapctl verify compares a region with a file.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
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
  std::uint64_t equal = 0;  // This many bytes match before the first difference.
  std::string difference;
};

Comparison compare(const File& input, const ReadSource& source, const Arguments& args) {
  const Region& region = source.bytes;
  const auto length = bytes_left_in(input);
  const std::uint64_t limit =
      std::min(bytes_from_offset(region, args), length.value_or(UINT64_MAX));
  const cli::Buffer buffer(source.piece_size);
  Comparison found;
  Progress progress(length);
  Pipeline(region, args.offset, source.piece_size).read(limit, [&](Bytes piece) {
    const Bytes wanted = buffer.bytes().first(input.read(buffer.bytes().first(piece.size())));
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
  if (found.difference.empty() && found.equal == limit && has_more(input)) {
    found.difference = limit == bytes_from_offset(region, args)
                           ? "the region ends, and the file goes on"
                           : "the file has grown meanwhile";
  }
  return found;
}

}  // namespace

void verify_region(const Arguments& args) {
  const File input = open_input(args.file);
  run_with_retries(args, rewinder(input), [&](const RegionClient& client) {
    const ReadSource source(client, args.region);
    Comparison found = compare(input, source, args);
    source.finish();
    if (source.generation && found.difference.empty() &&
        found.equal < bytes_from_offset(source.bytes, args)) {
      found.difference = "the file ends, and the version goes on";
    }
    const bool same = found.difference.empty();
    if (args.json) {
      Json result = result_of(args, found.equal, source.generation);
      result.update(
          {{"equal", same}, {"differs_at", same ? Json() : Json(args.offset + found.equal)}});
      print_json(result);
    } else if (same) {
      cli::print_result(fmt::format("Info: {} bytes verified", found.equal));
    }
    if (!same) {
      throw Fatal(Exit::kFailed, "'{}' differs from {} at offset {}: {}", args.region, input.name(),
                  args.offset + found.equal, found.difference);
    }
  });
}

}  // namespace libzap::tools
