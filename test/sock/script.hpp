// A plain LDMS peer on a bare socket, which sends whatever a test tells it to.
#pragma once

#include <gmock/gmock.h>

#include "support/fd.hpp"
#include "test/harness/environment.hpp"
#include "test/harness/hex.hpp"
#include "test/harness/memory.hpp"

namespace libzap::test {

// `ids` are the xid and the context.
std::string frame(unsigned type, const std::string& rest, const std::string& ids = "xid!context!");

inline const std::string kPlainConnect = frame(1, from_hex("01030100 534f434b45540000 00000000"));

class SockScript {
 public:
  explicit SockScript(Fd socket);
  static SockScript connect(std::uint16_t port);

  void send(const std::string& bytes) const;
  [[nodiscard]] std::string receive(std::size_t size) const;  // shorter if the stream ends
  [[nodiscard]] std::string receive_frame() const;
  [[nodiscard]] bool was_dropped() const { return receive(1).empty(); }
  void close() { socket_.reset(); }
  void reset();  // the connection, once the peer's host has all that was sent

 private:
  Fd socket_;
};

class SockScriptListener {
 public:
  SockScriptListener();
  [[nodiscard]] std::string address() const;
  [[nodiscard]] SockScript accept() const;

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

  SockScript script;
  std::unique_ptr<Peer> peer;
};

std::string read_request(const std::string& key, const void* address, std::uint32_t length);
std::string write_request(const std::string& key, const void* address, const std::string& bytes);
std::string read_response(unsigned status, const std::string& bytes,
                          const std::string& ids = "xid!context!");

inline std::string ids_of(const std::string& whole_frame) { return whole_frame.substr(8, 12); }

}  // namespace libzap::test
