// A plain LDMS peer on any pipe, which sends whatever a test tells it to.
#pragma once

#include <gmock/gmock.h>

#include "test/harness/environment.hpp"
#include "test/harness/hex.hpp"
#include "test/harness/memory.hpp"
#include "test/programs/programs.hpp"
#include "test/stream/wire.hpp"

namespace libzap::test {

// `ids` are the xid and the context.
std::string frame(unsigned type, const std::string& rest, const std::string& ids = "xid!context!");

inline const std::string kPlainConnect = frame(1, from_hex("01030100 534f434b45540000 00000000"));

// One thread may send while another receives.
class Script : Immovable {
 public:
  explicit Script(std::unique_ptr<Wire> wire) : wire_(std::move(wire)) {}
  static Script connect(const std::string& address) { return Script(open_wire(address)); }

  void send(std::string_view bytes) const;

  // As many as there is room for now, or nothing if the connection has ended.
  [[nodiscard]] std::optional<std::size_t> offer(std::string_view bytes) const;

  [[nodiscard]] std::string receive(std::size_t size) const;  // shorter if the stream ends
  [[nodiscard]] std::string receive_frame() const;
  [[nodiscard]] bool was_dropped() const { return receive(1).empty(); }
  void close() { wire_.reset(); }
  void reset();  // a TCP connection, once the peer's host has all that was sent

 private:
  mutable std::mutex mutex_;
  std::unique_ptr<Wire> wire_;
};

// On sock.
class ScriptListener {
 public:
  ScriptListener();
  [[nodiscard]] std::string address() const;
  [[nodiscard]] Script accept() const;

 private:
  Fd socket_;
};

// A script that has connected to the library.
struct ScriptedPair {
  explicit ScriptedPair(Listener& listener);

  // The key that the library gives the script for `memory`.
  [[nodiscard]] std::string share(const Memory& memory) const;

  // The script shares a map of `length` bytes at 0x1000, under the key "KEY!".
  [[nodiscard]] Remote offer(std::uint32_t length) const;

  Script script;
  std::unique_ptr<Peer> peer;
};

// The transports that speak the stream protocol.
class Streams : public Programs {};

std::string read_request(const std::string& key, const void* address, std::uint32_t length);
std::string write_request(const std::string& key, const void* address, const std::string& bytes);
std::string read_response(unsigned status, const std::string& bytes,
                          const std::string& ids = "xid!context!");

inline std::string ids_of(const std::string& whole_frame) { return whole_frame.substr(8, 12); }

}  // namespace libzap::test
