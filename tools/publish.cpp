#include <fcntl.h>

#include <algorithm>
#include <list>
#include <optional>
#include <set>
#include <utility>
#include <vector>
#include <zap/cxx/region.hpp>

#include "cli/connect.hpp"
#include "cli/local_daemon.hpp"
#include "cli/main_loop.hpp"
#include "cli/program.hpp"
#include "support/file.hpp"
#include "tools/input.hpp"
#include "tools/regions.hpp"

namespace libzap::tools {
namespace {

// Reads until the end of the file, because a file in /proc does not report its size.
std::vector<unsigned char> read_to_end(Input& input, std::uint64_t limit) {
  std::vector<unsigned char> content;
  std::size_t size = 0;
  while (size == content.size()) {
    if (size > limit) {
      throw Failure(ZAP_ERR_LOCAL_LEN, "{} has over {} bytes; give a larger --size",
                    input.file().name(), limit);
    }
    content.resize(std::min(2 * size + 4 * kKiB - 1, limit) + 1);
    size += input.read(MutableBytes(content).subspan(size));
  }
  content.resize(size);
  return content;
}

// Returns content that the file held at one time. Reads it again if it changed meanwhile.
std::vector<unsigned char> content_of(const Arguments& args) {
  constexpr unsigned kMaxAttempts = 4;
  for (unsigned tries = 0; tries < kMaxAttempts; ++tries) {
    Input input(File::open(args.file, O_RDONLY | O_NONBLOCK));
    if (const mode_t mode = input.file().status().st_mode; !S_ISREG(mode) && !S_ISDIR(mode)) {
      throw cli::Fatal(cli::Exit::kUsage,
                       "'{}' is a pipe or a device, and so cannot be read again; give a file",
                       args.file);
    }
    auto content = read_to_end(input, args.size != 0 ? args.size : 1024 * kMiB);
    if (input.change() != Input::Change::kOther) {
      return content;
    }
  }
  throw Failure(ZAP_ERR_BUSY, "'{}' keeps changing while it is being read", args.file);
}

// Keeps a file's content in a buffer that the daemon collects. A Publisher owns it, and the main
// thread uses it.
class FilePublisher {
 public:
  // Throws if the file cannot be read. One that keeps changing may be readable later.
  explicit FilePublisher(Arguments args) : args_(std::move(args)) {
    if (args_.file == "-") {
      throw cli::Fatal(cli::Exit::kUsage, "standard input cannot be read again; give a file");
    }
    try {
      content_of(args_);
    } catch (const Failure& failure) {
      if (failure.status() != ZAP_ERR_BUSY) {
        throw;
      }
    }
  }

  // Throws if the daemon refuses the publication.
  void start(const RegionClient& client) {
    client_ = &client;
    std::optional<std::vector<unsigned char>> content;
    try {
      content = content_of(args_);
    } catch (const Failure&) {
      reread();
    }
    if (content) {
      publish(*content);
    }
    cli::say("Info", fmt::format("publishing '{}' as '{}'", args_.file, args_.region));
  }

  void publish(const std::vector<unsigned char>& content) {
    if (!publication_ || content.size() > buffer_.size()) {
      publication_.reset();
      buffer_.resize(args_.size != 0 ? args_.size : capacity_for(content.size()));
      publication_ =
          client_->publish(args_.region, std::as_bytes(std::span(buffer_)), {args_.every});
    } else if (length_ && std::ranges::equal(content, std::span(buffer_).first(*length_))) {
      return;
    }
    publication_->begin();
    copy_to(buffer_.data(), content);
    publication_->commit(*(length_ = content.size()));
    publication_->notify();
  }

  // Publishes the file's present content. If that fails, it begins an update and leaves it open,
  // which makes the region stale.
  void reread() {
    try {
      publish(content_of(args_));
      last_warning_.clear();
    } catch (const std::runtime_error& error) {
      if (std::exchange(last_warning_, error.what()) != error.what()) {
        cli::say("Warning", last_warning_);
      }
      if (std::exchange(length_, std::nullopt) && publication_) {
        publication_->begin();
      }
    }
  }

 private:
  // Leaves spare capacity, so that a growing file seldom needs a new publication.
  static std::size_t capacity_for(std::size_t size) {
    return (size + size / 4) / 4096 * 4096 + 4096;
  }

  const RegionClient* client_ = nullptr;
  const Arguments args_;
  std::vector<unsigned char> buffer_;
  std::optional<std::size_t> length_;
  std::optional<Publication> publication_;
  std::string last_warning_;
};

// Waits for the daemon, and then has each file published and read again. publish_files() owns it,
// on the main thread.
class Publisher {
 public:
  explicit Publisher(const Arguments& args) : args_(args) {
    if (args.more_files.size() % 2 != 0) {
      throw cli::Fatal(cli::Exit::kUsage, "'{}' has no partner; give pairs of a region and a file",
                       args.more_files.back());
    }
    Arguments each = args;
    std::set<std::string> regions{each.region};
    files_.emplace_back(each);
    for (std::size_t next = 0; next < args.more_files.size(); next += 2) {
      each.region = args.more_files[next];
      each.file = args.more_files[next + 1];
      if (!regions.insert(each.region).second) {
        throw cli::Fatal(cli::Exit::kUsage, "the region '{}' is repeated", each.region);
      }
      files_.emplace_back(each);
    }
  }

  // Returns the time until the next turn.
  std::chrono::milliseconds take_turn() {
    constexpr std::chrono::milliseconds kBetweenTries{500};
    if (client_) {
      std::ranges::for_each(files_, &FilePublisher::reread);
    } else if (connect()) {
      std::ranges::for_each(files_, [&](FilePublisher& file) { file.start(*client_); });
    }
    return client_ ? args_.every : kBetweenTries;
  }

 private:
  // Throws unless the daemon is only away.
  bool connect() {
    std::string cause = "no daemon runs here";
    try {
      cli::ConnectOptions daemon = args_.daemon;
      daemon.addresses = daemon.addresses.empty() ? cli::find_local_daemon() : daemon.addresses;
      if (!daemon.addresses.empty()) {
        client_ = cli::connect_to_daemon(daemon);
        return true;
      }
    } catch (const Error& error) {
      if (cli::exit_for(error.status()) != cli::Exit::kUnreachable ||
          error.status() == ZAP_ERR_NOT_SUPPORTED) {
        throw;
      }
      cause = error.what();
    }
    if (std::exchange(last_cause_, cause) != cause) {
      cli::say("Warning", "waiting for the daemon: " + cause);
    }
    return false;
  }

  const Arguments& args_;
  std::optional<RegionClient> client_;
  std::list<FilePublisher> files_;
  std::string last_cause_;
};

}  // namespace

void publish_files(const Arguments& args) {
  Publisher publisher(args);
  cli::MainLoop loop;
  cli::MainLoop::Timer timer(loop, [&] { timer.start(publisher.take_turn()); });
  timer.start({});
  loop.run();
}

}  // namespace libzap::tools
