// zapctl write copies a file into a region.
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <zap/cxx/region.hpp>

#include "cli/address.hpp"
#include "cli/program.hpp"
#include "support/bytes.hpp"
#include "support/file.hpp"
#include "tools/input.hpp"
#include "tools/output.hpp"
#include "tools/parallel_write.hpp"
#include "tools/pipeline.hpp"
#include "tools/regions.hpp"
#include "tools/terminal.hpp"
#include "tools/transfer.hpp"

namespace libzap::tools {
namespace {

using cli::Exit;
using cli::Fatal;

// Checks that the options suit the region. Returns a draft of a versioned region, and nothing for a
// raw one.
std::optional<Region> draft_for(const Region& region, const Arguments& args) {
  const auto refuse = [&](const char* cause) {
    throw Fatal(Exit::kFailed, "'{}' is {}; nothing was written", args.region, cause);
  };
  if (args.sync && (region.flags() & ZAP_REGION_PERSIST) == 0) {
    refuse("not persistent, so --sync cannot work");
  }
  if (!is_versioned(region) && args.if_generation) {
    refuse("not versioned, so --if-generation cannot work");
  }
  return is_versioned(region)
             ? std::optional(region.draft(args.if_generation.value_or(ZAP_ANY_GENERATION)))
             : std::nullopt;
}

// Returns a sentence on what a failed write has left in a raw region, and with --json prints the
// result too. The bytes that arrived count only if the network or the input is at fault. After any
// other failure, the daemon has lost the region or its content.
std::string report_partial_write(const Error& error, std::uint64_t arrived, const Arguments& args) {
  const zap_err_t status = error.status();
  const bool is_kept = status == ZAP_ERR_LOCAL_OPERATION ||
                       (cli::exit_for(status) == Exit::kUnreachable && status != ZAP_ERR_FLUSH);
  const std::uint64_t known = is_kept ? arrived : 0;
  if (args.json) {
    Json result = result_of(args, known, {});
    result.update({{"moved_bytes", known}, {"synced", false}, {"complete", false}});
    print_json(result);
  }
  return fmt::format(
      "{}, and '{}' may have old or new bytes from offset {} on",
      known == 0
          ? "nothing is known to be written"
          : fmt::format("the first {} bytes are written, unless the daemon has crashed since",
                        known),
      args.region, args.offset + known);
}

struct Sent {
  std::uint64_t written;  // how many bytes of the input the region now has
  std::uint64_t moved;    // how many of those had to be sent
};

Sent send_file(Input& input, const RegionClient& client, const Region& region, bool is_draft,
               const Arguments& args) {
  const std::uint64_t available = bytes_from_offset(region, args);
  const auto length = bytes_left_in(input.file());
  if (length && *length > available) {
    throw Fatal(Exit::kFailed,
                "{} has {} bytes, and '{}' has room for {} from offset {}; nothing was written",
                input.file().name(), *length, args.region, available, args.offset);
  }
  Progress progress(length);
  ParallelWrite start(region, args.offset, is_draft);
  std::optional<Pipeline> rest;
  const auto done = [&] { return start.done() + (rest ? rest->done() : 0); };
  try {
    if (length && cli::Address(client.address()).can(ZAP_CAP_DIRECT)) {
      start.run(input, *length, progress);
    }
    rest.emplace(region, args.offset + start.done(), Pipeline::piece_size_for(client));
    if (is_draft) {
      rest->send_only_changes();
    }
    rest->write(available - start.done(), [&](MutableBytes buffer) {
      progress.show(done());
      return input.read(buffer);
    });
  } catch (const Error& error) {
    const bool has_started = start.has_started() || (rest && rest->has_started());
    throw Failure(error.status(), "{} ({})", error.what(),
                  is_draft || !has_started ? "nothing was written"
                                           : report_partial_write(error, done(), args));
  }
  return {done(), start.moved() + rest->moved()};
}

// With --offset, the new version keeps the rest of the current one, which cannot change while the
// draft is open.
std::uint64_t length_of_version(const Region& region, std::uint64_t written,
                                const Arguments& args) {
  return args.has_offset ? std::max(region.peek().length, written == 0 ? 0 : args.offset + written)
                         : written;
}

// Throws Fatal if `found` differs from --length. `found` need not be exact once it is over that
// length.
void check_length(const std::string& input, std::uint64_t found, const Arguments& args) {
  if (args.length && found != *args.length) {
    throw Fatal(Exit::kFailed, "{} has {} bytes, and --length is {}; nothing was written", input,
                found < *args.length ? std::to_string(found) : "more", *args.length);
  }
}

// A raw region has no draft, so with --length a stream goes to a temporary file first.
File with_length_checked(File input, const Region& region, const Arguments& args) {
  if (!args.length) {
    return input;
  }
  if (*args.length > bytes_from_offset(region, args) && !is_versioned(region)) {
    throw Fatal(Exit::kFailed, "'{}' has room for {} bytes from offset {}; nothing was written",
                args.region, bytes_from_offset(region, args), args.offset);
  }
  if (const auto left = bytes_left_in(input); left && input.status().st_blocks > 0) {
    check_length(input.name(), *left, args);
    return input;
  }
  if (is_versioned(region)) {
    return input;
  }
  File spool = File::temporary();
  check_length(input.name(), spool.copy_from(input, *args.length + 1), args);
  spool.seek(0);
  return spool;
}

// Throws unless what was read of `input` is what the user meant to store.
void check_input(const Input& input, std::uint64_t written, bool to_draft, const Arguments& args) {
  const std::string& name = input.file().name();
  if (input.change() != Input::Change::kNone) {
    throw Fatal(Exit::kFailed, "{} changed while it was being read; {}", name,
                to_draft ? "nothing was written"
                         : fmt::format("'{}' may have parts of both contents", args.region));
  }
  check_length(name, written, args);
  // When the command that feeds a pipe fails, the only sign of it is an empty input.
  if (to_draft && written == 0 && !args.length &&
      (args.file == "-" || args.file == "/dev/stdin" || !S_ISREG(input.file().status().st_mode))) {
    throw Fatal(Exit::kFailed,
                "{} is empty, so nothing was written; give --length 0 to store an empty version",
                name);
  }
}

}  // namespace

void write_region(const Arguments& args) {
  const File file = open_input(args.file);
  run_with_retries(args, rewinder(file), [&](const RegionClient& client) {
    const Region region = client.open(args.region);
    File checked = with_length_checked(File::inherit(file.fd(), file.name()), region, args);
    std::optional<Region> draft = draft_for(region, args);
    const Region& target = draft ? *draft : region;
    Input input(std::move(checked));
    const auto [written, moved] = send_file(input, client, target, draft.has_value(), args);
    const bool whole = written < bytes_from_offset(target, args) || !has_more(input);
    if (draft && !whole) {
      throw Fatal(Exit::kFailed,
                  "{} is too long: '{}' has room for {} bytes from offset {}; nothing was written",
                  input.file().name(), args.region, written, args.offset);
    }
    if (whole) {
      check_input(input, written, draft.has_value(), args);
    }
    const Generation generation =
        draft ? Generation(draft->commit(length_of_version(region, written, args)).generation)
              : std::nullopt;
    if (args.sync) {
      region.sync();
    }
    if (args.json) {
      Json result = result_of(args, written, generation);
      result.update({{"moved_bytes", moved}, {"synced", args.sync}, {"complete", whole}});
      print_json(result);
    }
    if (!whole) {
      throw Fatal(Exit::kFailed, "stopped at the end of '{}': wrote {} bytes, and {} has more",
                  args.region, written, input.file().name());
    }
    if (!args.json) {
      cli::say("Info", fmt::format("wrote {} bytes to '{}'{}{}", written, args.region,
                                   generation ? fmt::format(" as generation {}", *generation) : "",
                                   args.sync ? ", and they are on disk" : ""));
    }
  });
}

}  // namespace libzap::tools
