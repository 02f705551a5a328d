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

// To its end, as a file in /proc does not tell its size.
std::vector<unsigned char> read_to_end(Input& input, std::uint64_t most) {
  std::vector<unsigned char> content;
  std::size_t size = 0;
  while (size == content.size()) {
    if (size > most) {
      throw Failure(ZAP_ERR_LOCAL_LEN, "{} has over {} bytes; give a larger --size",
                    input.file().name(), most);
    }
    content.resize(std::min(2 * size + 4 * kKiB - 1, most) + 1);
    size += input.read(MutableBytes(content).subspan(size));
  }
  content.resize(size);
  return content;
}

// What the file held at one time.
std::vector<unsigned char> content_of(const Request& request) {
  constexpr unsigned kMostTries = 4;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    Input input(File::open(request.file, O_RDONLY | O_NONBLOCK));
    if (const mode_t mode = input.file().status().st_mode; !S_ISREG(mode) && !S_ISDIR(mode)) {
      throw cli::Fatal(cli::Exit::kUsage,
                       "'{}' is a pipe or a device, and so cannot be read again; give a file",
                       request.file);
    }
    auto content = read_to_end(input, request.size != 0 ? request.size : 1024 * kMiB);
    if (input.change() != Input::Change::kOther) {
      return content;
    }
  }
  throw Failure(ZAP_ERR_BUSY, "'{}' keeps changing while it is being read", request.file);
}

class FilePublisher {
 public:
  FilePublisher(const RegionClient& client, const Request& request)
      : client_(client), request_(request) {}

  void offer(const std::vector<unsigned char>& content) {
    if (!publication_ || content.size() > buffer_.size()) {
      publication_.reset();
      buffer_.resize(request_.size != 0 ? request_.size : room_for(content.size()));
      publication_ =
          client_.publish(request_.region, std::as_bytes(std::span(buffer_)), {request_.every});
    } else if (length_ && std::ranges::equal(content, std::span(buffer_).first(*length_))) {
      return;
    }
    publication_->begin();
    copy_to(buffer_.data(), content);
    publication_->commit(*(length_ = content.size()));
    publication_->notify();
  }

  // An update that is left open makes the region stale.
  void reread() {
    try {
      offer(content_of(request_));
      trouble_.clear();
    } catch (const std::runtime_error& error) {
      if (std::exchange(trouble_, error.what()) != error.what()) {
        cli::say("Warning", trouble_);
      }
      if (std::exchange(length_, std::nullopt) && publication_) {
        publication_->begin();
      }
    }
  }

 private:
  // With some to spare, so that a file which grows is seldom published anew.
  static std::size_t room_for(std::size_t size) { return (size + size / 4) / 4096 * 4096 + 4096; }

  const RegionClient& client_;
  const Request& request_;
  std::vector<unsigned char> buffer_;
  std::optional<std::size_t> length_;
  std::optional<Publication> publication_;
  std::string trouble_;
};

}  // namespace

void publish_file(const Request& request) {
  if (request.file == "-") {
    throw cli::Fatal(cli::Exit::kUsage, "standard input cannot be read again; give a file");
  }
  std::optional<std::vector<unsigned char>> content;
  try {
    content = content_of(request);
  } catch (const Failure& failure) {
    if (failure.status() != ZAP_ERR_BUSY) {  // that can pass
      throw;
    }
  }
  const RegionClient client = cli::connect_to_daemon(request.daemon);
  cli::MainLoop loop;
  FilePublisher publisher(client, request);
  if (content) {
    publisher.offer(*std::exchange(content, std::nullopt));
  } else {
    publisher.reread();
  }
  cli::say("Info", fmt::format("publishing '{}' as '{}'", request.file, request.region));
  cli::MainLoop::Timer timer(loop, [&] {
    timer.start(request.every);
    publisher.reread();
  });
  timer.start(request.every);
  loop.run();
}

}  // namespace libzap::tools
