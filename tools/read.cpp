// zapctl read copies a region into a file, or to standard output.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <zap/cxx/region.hpp>

#include "cli/program.hpp"
#include "protocol/protocol.hpp"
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

// `earlier` may fill a buffer with what a version is likely to have there. Returns how many bytes
// had to be fetched.
std::uint64_t receive(const ReadSource& source, const Arguments& args, std::uint64_t length,
                      bool with_bar, const std::function<void(Bytes)>& use,
                      const Pipeline::Fill& earlier = {}) {
  Progress progress(length, with_bar);
  Pipeline pipeline(source.bytes, args.offset, source.piece_size);
  pipeline.start_from(earlier);
  pipeline.read(length, [&](Bytes piece) {
    use(piece);
    progress.show(pipeline.done());
    return true;
  });
  return pipeline.moved();
}

// Reads the file that is about to be replaced. Whatever cannot be read from there is fetched.
Pipeline::Fill earlier_content(const std::string& path) {
  const auto file = std::make_shared<Fd>(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return [file](MutableBytes into) {
    return static_cast<std::size_t>(
        std::max<ssize_t>(read(file->get(), into.data(), into.size()), 0));
  };
}

// Returns the range as text for a terminal, or nothing if it is not text. A raw region's text is
// followed by zeros, which are left out.
std::optional<std::string> as_text(const Region& region, const Arguments& args,
                                   std::uint64_t length) {
  constexpr std::size_t kLongestText = 16 * kMiB;
  std::string text;
  bool ended = false;
  bool is_text = true;
  Pipeline(region, args.offset).read(length, [&](Bytes piece) {
    const auto end = ended ? piece.begin() : std::ranges::find(piece, 0);
    text.append(piece.begin(), end);
    ended = end != piece.end();
    is_text = std::none_of(end, piece.end(), std::identity()) && text.size() <= kLongestText;
    return is_text;
  });
  if (!is_text || text.empty() || !region::is_plain_text(text)) {
    return std::nullopt;
  }
  return text.ends_with('\n') ? text : text + "\n";
}

void print_region(const ReadSource& source, const Arguments& args, std::uint64_t length) {
  const Region& region = source.bytes;
  const File output = File::inherit(STDOUT_FILENO, "standard output");
  const auto print = [&](const std::string& text) {
    output.write(bytes_at(text.data(), text.size()));
  };
  const bool on_terminal = isatty(output.fd()) != 0;
  if (args.json) {
    Json result = result_of(args, length, source.generation);
    result["moved_bytes"] = length;
    std::string opening = result.dump();
    print(opening.replace(opening.size() - 1, 1, R"(,"hex":")"));
    receive(source, args, length, !on_terminal, [&](Bytes piece) { print(in_hex(piece)); });
    print("\"}\n");
  } else if (const auto text =
                 on_terminal && !args.hex ? as_text(region, args, length) : std::nullopt) {
    print(*text);
  } else if (on_terminal || args.hex) {
    HexDump dump(args.offset);
    receive(source, args, length, false, [&](Bytes piece) { print(dump.add(piece)); });
    print(dump.end());
  } else {
    receive(source, args, length, true, [&](Bytes piece) { output.write(piece); });
  }
}

}  // namespace

void read_region(const Arguments& args) {
  bool streams = true;
  run_with_retries(
      args, [&] { return !streams; },
      [&](const RegionClient& client) {
        const ReadSource source(client, args.region);
        const Region& region = source.bytes;
        const std::uint64_t available = bytes_from_offset(region, args);
        const std::uint64_t length = args.length.value_or(available);
        if (length > available) {
          throw Fatal(Exit::kFailed, "{} bytes at offset {} lie outside '{}', which has {} bytes",
                      length, args.offset, args.region, region.size());
        }
        if (args.file == "-") {
          print_region(source, args, length);
          source.finish();
          return;
        }
        Destination output(args.file);
        streams = output.is_stream();
        const std::uint64_t moved = receive(
            source, args, length, true, [&](Bytes piece) { output.file().write(piece); },
            source.generation && !streams ? earlier_content(args.file) : nullptr);
        source.finish();
        output.commit();
        if (args.json) {
          Json result = result_of(args, length, source.generation);
          result["moved_bytes"] = moved;
          print_json(result);
        }
      });
}

}  // namespace libzap::tools
