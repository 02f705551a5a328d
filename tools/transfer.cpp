#include "tools/transfer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "cli/connect.hpp"
#include "cli/program.hpp"
#include "tools/pipeline.hpp"

namespace libzap::tools {

using cli::Exit;
using cli::Fatal;

File open_input(const std::string& path) {
  return path == "-" ? File::inherit(STDIN_FILENO, "standard input") : File::open(path, O_RDONLY);
}

std::optional<std::uint64_t> bytes_left_in(const File& file) {
  const struct stat status = file.status();
  const off_t left = status.st_size - lseek(file.fd(), 0, SEEK_CUR);
  return S_ISREG(status.st_mode) && left > 0 ? std::optional(static_cast<std::uint64_t>(left))
                                             : std::nullopt;
}

std::uint64_t bytes_from_offset(const Region& region, const Arguments& args) {
  if (args.offset > region.size()) {
    throw Fatal(Exit::kFailed, "the offset {} lies outside '{}', which has {} bytes", args.offset,
                args.region, region.size());
  }
  return region.size() - args.offset;
}

bool is_versioned(const Region& region) { return (region.flags() & ZAP_REGION_VERSIONED) != 0; }

Json result_of(const Arguments& args, std::uint64_t bytes, Generation generation) {
  Json result{{"region", args.region}, {"offset", args.offset}, {"bytes", bytes}};
  if (generation) {
    result["generation"] = *generation;
  }
  return result;
}

ReadSource::ReadSource(const RegionClient& client, const std::string& name)
    : bytes(client.open(name, Access::kRead)), piece_size(Pipeline::piece_size_for(client)) {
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

void ReadSource::finish() const {
  if (generation) {
    bytes.release();
  }
}

void run_with_retries(const Arguments& args, const std::function<bool()>& rewind,
                      const std::function<void(const RegionClient&)>& transfer) {
  constexpr unsigned kMaxAttempts = 4;
  std::atomic<bool> reconnected = false;
  const cli::OnLoss on_loss = [](zap_err_t status, const char* /*cause*/, void* flag) {
    // An adapter also ends the connection of a writer whose draft has already lapsed.
    *static_cast<std::atomic<bool>*>(flag) = status != ZAP_ERR_REMOTE_PERMISSION;
  };
  const RegionClient client =
      cli::connect_to_daemon(args.daemon, cli::Notices::kWarn, on_loss, &reconnected);
  for (unsigned tries = 1;; ++tries) {
    reconnected = false;
    try {
      transfer(client);
      return;
    } catch (const Error& error) {
      // In a cluster, the region may have gone to another member.
      if (error.status() != ZAP_ERR_LAPSED ||
          (!reconnected && client.stat(args.region).members.empty())) {
        throw;
      }
      if (tries == kMaxAttempts || !rewind()) {
        throw Fatal(Exit::kUnreachable, "the connection was lost, and {}", error.what());
      }
    }
  }
}

std::function<bool()> rewinder(const File& file) {
  const off_t start = S_ISREG(file.status().st_mode) ? lseek(file.fd(), 0, SEEK_CUR) : -1;
  return [fd = file.fd(), start] { return start >= 0 && lseek(fd, start, SEEK_SET) == start; };
}

}  // namespace libzap::tools
