#include "test/sock/script.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "support/bytes.hpp"
#include "support/socket_address.hpp"

namespace libzap::test {
namespace {

SocketAddress loopback(std::uint16_t port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  return SocketAddress::of(reinterpret_cast<const sockaddr*>(&address));
}

// An accepted socket inherits these.
Fd patient_socket() {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{kPatience.count(), 0};
  const int on = 1;
  const int buffer = 128 << 10;  // fixed, so that a test can fill it
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

}  // namespace

std::string frame(unsigned type, const std::string& rest, const std::string& ids) {
  return be(type, 2) + be(0, 2) + be(20 + rest.size(), 4) + ids + rest;
}

SockScript::SockScript(Fd socket) : socket_(std::move(socket)) {}

SockScript SockScript::connect(std::uint16_t port) {
  Fd fd = patient_socket();
  EXPECT_EQ(::connect(fd.get(), loopback(port).get(), loopback(port).size()), 0);
  return SockScript(std::move(fd));
}

void SockScript::send(const std::string& bytes) const {
  EXPECT_EQ(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

std::string SockScript::receive(std::size_t size) const {
  std::string bytes(size, 0);
  const ssize_t count = size == 0 ? 0 : recv(socket_.get(), bytes.data(), size, MSG_WAITALL);
  if (count < 0 && errno == EAGAIN) {
    throw std::runtime_error("gave up waiting for bytes");
  }
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

std::string SockScript::receive_frame() const {
  const std::string start = receive(8);
  return start.size() < 8 ? start : start + receive(from_be(start.substr(4)) - 8);
}

void SockScript::reset() {
  wait_for(
      [&] {
        int unacknowledged = 0;
        return ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
      },
      "the peer's host");
  const linger at_once{1, 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

SockScriptListener::SockScriptListener() : socket_(patient_socket()) {
  EXPECT_EQ(bind(socket_.get(), loopback(0).get(), loopback(0).size()), 0);
  EXPECT_EQ(listen(socket_.get(), 4), 0);
}

std::string SockScriptListener::address() const {
  SocketAddress local;
  socklen_t size = sizeof local;
  getsockname(socket_.get(), local.get(), &size);
  return "sock:" + local.text();
}

SockScript SockScriptListener::accept() const {
  return SockScript(Fd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

ScriptedPair::ScriptedPair(Listener& listener) : script(SockScript::connect(listener.port())) {
  script.send(kPlainConnect);
  peer = listener.next().peer;
  must(peer->accept());
  EXPECT_EQ(script.receive_frame().size(), 24U);
  script.send(frame(10, be(0, 4)));
  peer->next(ZAP_EVENT_CONNECTED);
}

std::string ScriptedPair::share(const Memory& memory) const {
  must(zap_share(peer->ep(), memory.map(), nullptr, 0));
  return script.receive_frame().substr(20, 4);
}

Remote ScriptedPair::offer(std::uint32_t length) const {
  script.send(frame(3, "KEY!" + be(3, 4) + be(0x1000, 8) + be(length, 4)));
  return {peer->ep(), peer->next(ZAP_EVENT_RENDEZVOUS).map};
}

std::string read_request(const std::string& key, const void* address, std::uint32_t length) {
  return frame(4, key + be(address_of(address), 8) + be(length, 4));
}

std::string write_request(const std::string& key, const void* address, const std::string& bytes) {
  return frame(6, key + be(address_of(address), 8) + be(bytes.size(), 4) + bytes);
}

std::string read_response(unsigned status, const std::string& bytes, const std::string& ids) {
  return frame(5, be(status, 2) + std::string(10, 0) + be(bytes.size(), 4) + bytes, ids);
}

}  // namespace libzap::test
