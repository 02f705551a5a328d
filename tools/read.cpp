// zapctl read copies a region into a file, or to standard output.
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <zap/cxx/region.hpp>

#include "cli/program.hpp"
#include "support/bytes.hpp"
#include "support/file.hpp"
#include "tools/destination.hpp"
#include "tools/output.hpp"
#include "tools/pipeline.hpp"
#include "tools/regions.hpp"
#include "tools/terminal.hpp"
#include "tools/transfer.hpp"

namespace libzap::tools {
namespace {

using cli::Exit;
using cli::Fatal;

std::string in_hex(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) {
    text += {kDigits[byte >> 4U], kDigits[byte & 0xfU]};
  }
  return text;
}

void receive(const Region& region, const Request& request, std::uint64_t length, bool with_bar,
             const std::function<void(Bytes)>& use) {
  Progress progress(length, with_bar);
  Pipeline pipeline(region, request.offset);
  pipeline.read(length, [&](Bytes piece) {
    use(piece);
    progress.show(pipeline.done());
    return true;
  });
}

void print_region(const Source& source, const Request& request, std::uint64_t length) {
  const Region& region = source.bytes;
  const File output = File::inherit(STDOUT_FILENO, "standard output");
  const auto print = [&](const std::string& text) {
    output.write(bytes_at(text.data(), text.size()));
  };
  const bool on_terminal = isatty(output.fd()) != 0;
  if (request.json) {
    std::string opening = result_of(request, length, source.generation).dump();
    print(opening.replace(opening.size() - 1, 1, R"(,"hex":")"));
    receive(region, request, length, !on_terminal, [&](Bytes piece) { print(in_hex(piece)); });
    print("\"}\n");
  } else if (on_terminal) {
    HexDump dump(request.offset);
    receive(region, request, length, false, [&](Bytes piece) { print(dump.add(piece)); });
    print(dump.end());
  } else {
    receive(region, request, length, true, [&](Bytes piece) { output.write(piece); });
  }
}

}  // namespace

void read_region(const Request& request) {
  bool streams = true;
  with_fresh_starts(
      request, [&] { return !streams; },
      [&](const RegionClient& client) {
        const Source source(client, request.region);
        const Region& region = source.bytes;
        const std::uint64_t room = room_in(region, request);
        const std::uint64_t length = request.length.value_or(room);
        if (length > room) {
          throw Fatal(Exit::kFailed, "{} bytes at offset {} lie outside '{}', which has {} bytes",
                      length, request.offset, request.region, region.size());
        }
        if (request.file == "-") {
          print_region(source, request, length);
          source.finish();
          return;
        }
        Destination output(request.file);
        streams = output.is_stream();
        receive(region, request, length, true, [&](Bytes piece) { output.file().write(piece); });
        source.finish();
        output.commit();
        if (request.json) {
          print_json(result_of(request, length, source.generation));
        }
      });
}

}  // namespace libzap::tools
