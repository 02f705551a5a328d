#include "test/stream/script.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <thread>

#include "support/bytes.hpp"
#include "support/socket_address.hpp"

namespace libzap::test {
namespace {

// Moves `size` bytes, or those before the end. `move(done)` is one of a wire's calls.
std::size_t move_all(std::size_t size,
                     const std::function<std::optional<std::size_t>(std::size_t)>& move) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  std::size_t done = 0;
  for (std::optional<std::size_t> count; done < size && (count = move(done)).has_value();) {
    done += *count;
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("the script gave up waiting for its peer");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(*count == 0 ? 50 : 0));
  }
  return done;
}

std::vector<std::string> stream_transports() {
  std::vector<std::string> all = built_transports();
  std::erase(all, "rdma");
  return all;
}

}  // namespace

std::string frame(unsigned type, const std::string& rest, const std::string& ids) {
  return be(type, 2) + be(0, 2) + be(20 + rest.size(), 4) + ids + rest;
}

INSTANTIATE_TEST_SUITE_P(Every, Streams, testing::ValuesIn(stream_transports()),
                         [](const auto& each) { return each.param; });

std::optional<std::size_t> Script::offer(std::string_view bytes) const {
  const std::lock_guard lock(mutex_);
  return wire_->write(bytes);
}

void Script::send(std::string_view bytes) const {
  EXPECT_EQ(move_all(bytes.size(), [&](std::size_t done) { return offer(bytes.substr(done)); }),
            bytes.size());
}

std::string Script::receive(std::size_t size) const {
  std::string bytes(size, 0);
  bytes.resize(move_all(size, [&](std::size_t done) {
    const std::lock_guard lock(mutex_);
    return wire_->read(&bytes[done], size - done);
  }));
  return bytes;
}

std::string Script::receive_frame() const {
  const std::string start = receive(8);
  return start.size() < 8 ? start : start + receive(from_be(start.substr(4)) - 8);
}

void Script::reset() {
  wait_for(
      [&] {
        int unacknowledged = 0;
        return ioctl(wire_->socket(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
      },
      "the peer's host");
  const linger at_once{1, 0};
  setsockopt(wire_->socket(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  close();
}

ScriptListener::ScriptListener() : socket_(tcp_socket()) {
  const timeval patience{kPatience.count(), 0};
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  EXPECT_EQ(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback), 0);
  EXPECT_EQ(listen(socket_.get(), 4), 0);
}

std::string ScriptListener::address() const {
  SocketAddress local;
  socklen_t size = sizeof local;
  getsockname(socket_.get(), local.get(), &size);
  return "sock:" + local.text();
}

Script ScriptListener::accept() const {
  return Script(wire_on(Fd(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC))));
}

ScriptedPair::ScriptedPair(Listener& listener) : script(Script::connect(listener.address())) {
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
