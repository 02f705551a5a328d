#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::test {

std::uint16_t port_number_of(const std::string& address);
std::uint16_t port_number_of(const Fd& socket);
Fd listen_on_loopback();
Fd connect_on_loopback(std::uint16_t port);  // empty if that is refused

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

  // A slow link carries 64 KiB from the daemon in 10 ms.
  void set_slow(bool slow) { slow_ = slow; }

  // Runs `work`, and returns how many bytes the link has carried meanwhile, in both directions.
  std::uint64_t bytes_during(const std::function<void()>& work) const {
    const std::uint64_t before = carried_;
    work();
    return carried_ - before;
  }

 private:
  void serve(const std::stop_token& stop);
  bool forward(int from, int to);
  void carry(const Fd& client, const std::stop_token& stop);

  const std::uint16_t server_port_;
  Fd listener_;
  std::string address_;
  std::atomic<Cut> cut_ = Cut::kNone;
  std::atomic<bool> down_ = false;
  std::atomic<bool> slow_ = false;
  std::atomic<std::uint64_t> carried_ = 0;
  std::jthread thread_;
};

}  // namespace libzap::test
