// The commands that stream between a file and a region.
#include <fcntl.h>

#include <atomic>

#include "cli/connect.hpp"
#include "cli/program.hpp"
#include "support/file.hpp"
#include "tools/destination.hpp"
#include "tools/input.hpp"
#include "tools/output.hpp"
#include "tools/pipeline.hpp"
#include "tools/regions.hpp"
#include "tools/terminal.hpp"

namespace libzap::tools {
namespace {

using cli::Exit;
using cli::Fatal;

File open_input(const std::string& path) {
  return path == "-" ? File::inherit(STDIN_FILENO, "standard input") : File::open(path, O_RDONLY);
}

// What is left of a regular file. Those of /proc claim to be empty.
std::optional<std::uint64_t> bytes_left_in(const File& file) {
  const struct stat status = file.status();
  const off_t left = status.st_size - lseek(file.fd(), 0, SEEK_CUR);
  return S_ISREG(status.st_mode) && left > 0 ? std::optional(static_cast<std::uint64_t>(left))
                                             : std::nullopt;
}

// Of a File or an Input.
bool has_more(auto& file) {
  unsigned char byte = 0;
  return file.read({&byte, 1}) == 1;
}

std::uint64_t room_in(const Region& region, const Request& request) {
  if (request.offset > region.size()) {
    throw Fatal(Exit::kFailed, "the offset {} lies outside '{}', which has {} bytes",
                request.offset, request.region, region.size());
  }
  return region.size() - request.offset;
}

bool is_versioned(const Region& region) { return (region.flags() & ZAP_REGION_VERSIONED) != 0; }

using Generation = std::optional<std::uint64_t>;  // of a versioned region

Json result_of(const Request& request, std::uint64_t bytes, Generation generation) {
  Json result{{"region", request.region}, {"offset", request.offset}, {"bytes", bytes}};
  if (generation) {
    result["generation"] = *generation;
  }
  return result;
}

// A raw region, or one version of a versioned one, which is held for as long as it takes.
struct Source {
  Source(const RegionClient& client, const std::string& name)
      : bytes(client.open(name, Access::kRead)) {
    if (is_versioned(bytes)) {
      auto [held, version] = bytes.hold();
      bytes = std::move(held);
      generation = version.generation;
      if (version.generation == 0) {
        throw Fatal(Exit::kFailed, "'{}' has no version yet", name);
      }
      if ((version.flags & ZAP_REGION_VERSION_STALE) != 0) {
        cli::say("Warning", fmt::format("'{}' is stale; see zapctl stat", name));
      }
    }
  }

  // Throws unless all that was read is of that version.
  void finish() const {
    if (generation) {
      bytes.release();
    }
  }

  Region bytes;
  Generation generation;
};

// Nothing for a raw region.
std::optional<Region> draft_for(const Region& region, const Request& request) {
  const auto refuse = [&](const char* cause) {
    throw Fatal(Exit::kFailed, "'{}' is {}; nothing was written", request.region, cause);
  };
  if (request.sync && (region.flags() & ZAP_REGION_PERSIST) == 0) {
    refuse("not persistent, so --sync cannot work");
  }
  if (is_versioned(region) && request.offset != 0) {
    refuse("versioned, and so is written whole, without --offset");
  }
  if (!is_versioned(region) && request.if_generation) {
    refuse("not versioned, so --if-generation cannot work");
  }
  return is_versioned(region)
             ? std::optional(region.draft(request.if_generation.value_or(ZAP_ANY_GENERATION)))
             : std::nullopt;
}

std::string in_hex(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) {
    text += {kDigits[byte >> 4U], kDigits[byte & 0xfU]};
  }
  return text;
}

// What a failed write to a raw region has left. Unless the path or the input is at fault, the
// daemon has lost the region's content, or the region.
std::string damage(const Error& error, std::uint64_t arrived, const Request& request) {
  const zap_err_t status = error.status();
  const bool is_kept = status == ZAP_ERR_LOCAL_OPERATION ||
                       (cli::exit_for(status) == Exit::kUnreachable && status != ZAP_ERR_FLUSH);
  const std::uint64_t known = is_kept ? arrived : 0;
  if (request.json) {
    Json result = result_of(request, known, {});
    result.update({{"synced", false}, {"complete", false}});
    print_json(result);
  }
  return fmt::format(
      "{}, and '{}' may have old or new bytes from offset {} on",
      known == 0
          ? "nothing is known to be written"
          : fmt::format("the first {} bytes are written, unless the daemon has crashed since",
                        known),
      request.region, request.offset + known);
}

// Returns how much it wrote.
std::uint64_t send_file(Input& input, const Region& region, bool is_draft, const Request& request) {
  const std::uint64_t room = room_in(region, request);
  const auto length = bytes_left_in(input.file());
  if (length && *length > room) {
    throw Fatal(Exit::kFailed,
                "{} has {} bytes, and '{}' has room for {} from offset {}; nothing was written",
                input.file().name(), *length, request.region, room, request.offset);
  }
  Progress progress(length);
  Pipeline pipeline(region, request.offset);
  try {
    pipeline.write(room, [&](MutableBytes buffer) {
      progress.show(pipeline.done());
      return input.read(buffer);
    });
  } catch (const Error& error) {
    throw Failure(error.status(), "{} ({})", error.what(),
                  is_draft || !pipeline.has_begun() ? "nothing was written"
                                                    : damage(error, pipeline.done(), request));
  }
  return pipeline.done();
}

// `found` need not be exact once it is over the length.
void check_length(const std::string& input, std::uint64_t found, const Request& request) {
  if (request.length && found != *request.length) {
    throw Fatal(Exit::kFailed, "{} has {} bytes, and --length is {}; nothing was written", input,
                found < *request.length ? std::to_string(found) : "more", *request.length);
  }
}

// A raw region has no draft, so with --length a stream goes to a temporary file first.
File with_length_checked(File input, const Region& region, const Request& request) {
  if (!request.length) {
    return input;
  }
  if (*request.length > room_in(region, request) && !is_versioned(region)) {
    throw Fatal(Exit::kFailed, "'{}' has room for {} bytes from offset {}; nothing was written",
                request.region, room_in(region, request), request.offset);
  }
  if (const auto left = bytes_left_in(input); left && input.status().st_blocks > 0) {
    check_length(input.name(), *left, request);
    return input;
  }
  if (is_versioned(region)) {
    return input;
  }
  File spool = File::temporary();
  check_length(input.name(), spool.copy_from(input, *request.length + 1), request);
  spool.seek(0);
  return spool;
}

// Throws unless what was read of `input` is what the user meant to store.
void check_input(const Input& input, std::uint64_t written, bool to_draft, const Request& request) {
  const std::string& name = input.file().name();
  if (input.change() != Input::Change::kNone) {
    throw Fatal(Exit::kFailed, "{} changed while it was being read; {}", name,
                to_draft ? "nothing was written"
                         : fmt::format("'{}' may have parts of both contents", request.region));
  }
  check_length(name, written, request);
  // This is all that a pipe shows of a command that has failed.
  if (to_draft && written == 0 && !request.length &&
      (request.file == "-" || request.file == "/dev/stdin" ||
       !S_ISREG(input.file().status().st_mode))) {
    throw Fatal(Exit::kFailed,
                "{} is empty, so nothing was written; give --length 0 to store an empty version",
                name);
  }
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

// A hold or a draft ends with its connection. `transfer` is then run again on the next one, if
// `rewind` can take its file back to the start.
void with_fresh_starts(const Request& request, const std::function<bool()>& rewind,
                       const std::function<void(const RegionClient&)>& transfer) {
  constexpr unsigned kMostTries = 4;
  std::atomic<bool> reconnected = false;
  const cli::OnNotice note = [](const char* text, void* flag) {
    cli::say("Warning", text);
    // An adapter also ends the connection of a writer whose draft has already lapsed.
    if (const std::string_view notice = text; notice.ends_with("; connecting again")) {
      *static_cast<std::atomic<bool>*>(flag) =
          notice.find("the peer refused an access") == std::string_view::npos;
    }
  };
  const RegionClient client = cli::connect_to_daemon(request.daemon, note, &reconnected);
  for (unsigned tries = 1;; ++tries) {
    reconnected = false;
    try {
      transfer(client);
      return;
    } catch (const Error& error) {
      if (error.status() != ZAP_ERR_LAPSED || !reconnected) {
        throw;
      }
      if (tries == kMostTries || !rewind()) {
        throw Fatal(Exit::kUnreachable,
                    "the connection was lost, so the daemon has taken back this version of '{}'",
                    request.region);
      }
    }
  }
}

std::function<bool()> rewinder(const File& file) {
  const off_t start = S_ISREG(file.status().st_mode) ? lseek(file.fd(), 0, SEEK_CUR) : -1;
  return [fd = file.fd(), start] { return start >= 0 && lseek(fd, start, SEEK_SET) == start; };
}

}  // namespace

void write_region(const Request& request) {
  const File file = open_input(request.file);
  with_fresh_starts(request, rewinder(file), [&](const RegionClient& client) {
    const Region region = client.open(request.region);
    File checked = with_length_checked(File::inherit(file.fd(), file.name()), region, request);
    std::optional<Region> draft = draft_for(region, request);
    const Region& target = draft ? *draft : region;
    Input input(std::move(checked));
    const std::uint64_t written = send_file(input, target, draft.has_value(), request);
    const bool whole = written < room_in(target, request) || !has_more(input);
    if (draft && !whole) {
      throw Fatal(Exit::kFailed, "{} has more than the {} bytes of '{}'; nothing was written",
                  input.file().name(), written, request.region);
    }
    if (whole) {
      check_input(input, written, draft.has_value(), request);
    }
    const Generation generation =
        draft ? Generation(draft->commit(written).generation) : std::nullopt;
    if (request.sync) {
      region.sync();
    }
    if (request.json) {
      Json result = result_of(request, written, generation);
      result.update({{"synced", request.sync}, {"complete", whole}});
      print_json(result);
    }
    if (!whole) {
      throw Fatal(Exit::kFailed, "stopped at the end of '{}': wrote {} bytes, and {} has more",
                  request.region, written, input.file().name());
    }
    if (!request.json) {
      cli::say("Info", fmt::format("wrote {} bytes to '{}'{}{}", written, request.region,
                                   generation ? fmt::format(" as generation {}", *generation) : "",
                                   request.sync ? ", and they are on disk" : ""));
    }
  });
}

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
