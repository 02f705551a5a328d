#pragma once

#include <atomic>
#include <list>
#include <string>
#include <thread>

#include "support/fd.hpp"
#include "support/immovable.hpp"

namespace libzap::test {

// A TCP link to a daemon on the loopback, for any number of connections. While it has a fault, it
// keeps what clients have sent, and hides their leaving. It delivers those bytes once it is up
// again, as a network may.
class FaultyLink : Immovable {
 public:
  enum class State : std::uint8_t {
    kUp,
    kSlow,    // it carries 64 KiB in 10 ms
    kSilent,  // neither end is told
    kCut,     // it ends each connection, but only at the client's end
  };

  // `server` is an address on sock or tls.
  explicit FaultyLink(const std::string& server);

  [[nodiscard]] const std::string& address() const { return address_; }
  void set(State state) { state_ = state; }

  [[nodiscard]] std::uint64_t carried() const { return carried_; }
  [[nodiscard]] std::size_t kept() const { return kept_; }  // bytes for the daemon

 private:
  struct Passage;

  void serve(const std::stop_token& stop);
  void carry(Fd client, const std::stop_token& stop);
  void take_in(Passage& passage, bool has_fault);
  bool deliver(Passage& passage);

  const std::uint16_t server_port_;
  Fd listener_;
  std::string address_;
  std::atomic<State> state_ = State::kUp;
  std::atomic<std::uint64_t> carried_ = 0;
  std::atomic<std::size_t> kept_ = 0;
  std::list<std::jthread> carriers_;  // only thread_ adds to them
  std::jthread thread_;
};

}  // namespace libzap::test
