// The modes writer and reader, which test a server as plain zap peers.
#include <algorithm>
#include <array>

#include "daemon/modes.hpp"

namespace libzap::daemon {
namespace {

constexpr std::size_t kWrittenBytes = 64;
constexpr std::array<unsigned char, kCheckedBytes> kExpected{
    "THE QUICK BROWN FOX JUMPS OVER THE LAZY DOG."};

void require_room(const cli::Client& client, std::size_t size) {
  if (client.remote_size() < size) {
    throw cli::Fatal(cli::Exit::kFailed, "the region at {} has {} bytes, and this needs {}",
                     client.address().text, client.remote_size(), size);
  }
}

bool has_read(const zap_event& event) { return event.type == ZAP_EVENT_READ_COMPLETE; }

}  // namespace

void run_writer(cli::Client& client, const cli::Buffer& memory) {
  require_room(client, kWrittenBytes);
  const MutableBytes sentence = memory.bytes().first(kWrittenBytes);
  copy_to(sentence.data(), Bytes(kExpected).first(kWrittenBytes));
  // An adapter may complete a write before it is in the peer's memory, but not a later read.
  client.start(has_read);
  client.write(0, memory, sentence);
  client.read(0, memory, memory.bytes().last(kWrittenBytes));
  client.wait();
  cli::print_result("Info: data written");
}

void run_reader(cli::Client& client, const cli::Buffer& memory) {
  require_room(client, kCheckedBytes);
  client.start(has_read);
  client.read(0, memory, memory.bytes());
  client.wait();
  const MutableBytes bytes = memory.bytes();
  if (const auto [found, expected] = std::ranges::mismatch(bytes, kExpected);
      found != bytes.end()) {
    const bool untouched = std::ranges::count(bytes, 0) == std::ssize(bytes);
    throw cli::Fatal(cli::Exit::kFailed,
                     "wrong data at offset {}: expected {:#04x}, found {:#04x}{}",
                     found - bytes.begin(), *expected, *found,
                     untouched ? "; it is all zeros, so run a writer first" : "");
  }
  cli::print_result("Info: data verified");
}

}  // namespace libzap::daemon
