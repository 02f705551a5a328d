// zapctl write copies a file into a region.
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <zap/cxx/region.hpp>

#include "cli/program.hpp"
#include "support/bytes.hpp"
#include "support/file.hpp"
#include "tools/input.hpp"
#include "tools/output.hpp"
#include "tools/pipeline.hpp"
#include "tools/regions.hpp"
#include "tools/terminal.hpp"
#include "tools/transfer.hpp"

namespace libzap::tools {
namespace {

using cli::Exit;
using cli::Fatal;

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

}  // namespace libzap::tools
