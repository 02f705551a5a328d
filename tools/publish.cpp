#include <fcntl.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>
#include <zap/cxx/region.hpp>

#include "cli/connect.hpp"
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

// Keeps a file's content in a buffer that the daemon collects. publish_file() owns it, and the main
// thread uses it.
class FilePublisher {
 public:
  FilePublisher(const RegionClient& client, const Arguments& args) : client_(client), args_(args) {}

  void publish(const std::vector<unsigned char>& content) {
    if (!publication_ || content.size() > buffer_.size()) {
      publication_.reset();
      buffer_.resize(args_.size != 0 ? args_.size : capacity_for(content.size()));
      publication_ =
          client_.publish(args_.region, std::as_bytes(std::span(buffer_)), {args_.every});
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

  const RegionClient& client_;
  const Arguments& args_;
  std::vector<unsigned char> buffer_;
  std::optional<std::size_t> length_;
  std::optional<Publication> publication_;
  std::string last_warning_;
};

}  // namespace

void publish_file(const Arguments& args) {
  if (args.file == "-") {
    throw cli::Fatal(cli::Exit::kUsage, "standard input cannot be read again; give a file");
  }
  std::optional<std::vector<unsigned char>> content;
  try {
    content = content_of(args);
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_BUSY) {  // A file that keeps changing may be readable later.
      throw;
    }
  }
  const RegionClient client = cli::connect_to_daemon(args.daemon);
  cli::MainLoop loop;
  FilePublisher publisher(client, args);
  if (content) {
    publisher.publish(*content);
    content.reset();
  } else {
    publisher.reread();
  }
  cli::say("Info", fmt::format("publishing '{}' as '{}'", args.file, args.region));
  cli::MainLoop::Timer timer(loop, [&] {
    timer.start(args.every);
    publisher.reread();
  });
  timer.start(args.every);
  loop.run();
}

}  // namespace libzap::tools
