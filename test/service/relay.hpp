#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::test {

// A TCP link to a daemon on the loopback, which a test can cut. It carries one connection at a
// time.
class Relay : Immovable {
 public:
  enum class Cut : std::uint8_t { kNone, kNow, kAtNextRequest, kAtNextReply };

  // `server` is an address on sock.
  explicit Relay(const std::string& server);

  [[nodiscard]] const std::string& address() const { return address_; }

  // Ends the connection, and loses the bytes that set the cut off. kNow waits until that is done.
  void cut(Cut when = Cut::kNow);

  // While the link is down, each new connection is ended at once.
  void set_down(bool down) { down_ = down; }

 private:
  void serve(const std::stop_token& stop);
  void carry(const Fd& client, const std::stop_token& stop);

  const std::uint16_t server_port_;
  Fd listener_;
  std::string address_;
  std::atomic<Cut> cut_ = Cut::kNone;
  std::atomic<bool> down_ = false;
  std::jthread thread_;
};

}  // namespace libzap::test
