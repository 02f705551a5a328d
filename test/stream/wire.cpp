#include "test/stream/wire.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <csignal>

#include "support/owned.hpp"
#include "test/harness/environment.hpp"
#include "test/shm/script.hpp"

namespace libzap::test {
namespace {

class TcpWire : public Wire {
 public:
  explicit TcpWire(Fd socket) : socket_(std::move(socket)) {}

  std::optional<std::size_t> write(std::string_view bytes) override {
    return moved(send(socket(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  }

  std::optional<std::size_t> read(char* into, std::size_t most) override {
    return moved(recv(socket(), into, most, MSG_DONTWAIT));
  }

  [[nodiscard]] int socket() const override { return socket_.get(); }

 private:
  static std::optional<std::size_t> moved(ssize_t result) {
    const bool ended = result == 0 || (result < 0 && errno != EAGAIN);
    return ended ? std::nullopt : std::optional<std::size_t>(std::max<ssize_t>(result, 0));
  }

  Fd socket_;
};

// OpenSSL's own socket calls would raise it. It is not ignored, or the library's would go unseen.
struct NoSigpipe : Immovable {
  NoSigpipe() {
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe, &before);
    ERR_clear_error();
  }

  ~NoSigpipe() {
    const timespec now{};
    sigtimedwait(&pipe, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  sigset_t pipe{};
  sigset_t before{};
};

class TlsWire : public Wire {
 public:
  explicit TlsWire(Fd socket) : socket_(std::move(socket)) {
    const NoSigpipe quiet;
    SSL_use_certificate_chain_file(session_.get(), variable("ZAP_TLS_CERT").c_str());
    SSL_use_PrivateKey_file(session_.get(), variable("ZAP_TLS_KEY").c_str(), SSL_FILETYPE_PEM);
    SSL_set_mode(session_.get(),
                 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_fd(session_.get(), socket_.get());
    if (SSL_connect(session_.get()) != 1) {
      throw std::runtime_error("the script's TLS handshake failed");
    }
    fcntl(socket_.get(), F_SETFL, O_NONBLOCK);
  }

  ~TlsWire() override {
    const NoSigpipe quiet;
    SSL_shutdown(session_.get());
    ERR_clear_error();
  }

  std::optional<std::size_t> write(std::string_view bytes) override {
    const NoSigpipe quiet;
    return moved(SSL_write(session_.get(), bytes.data(), static_cast<int>(bytes.size())));
  }

  std::optional<std::size_t> read(char* into, std::size_t most) override {
    const NoSigpipe quiet;
    return moved(SSL_read(session_.get(), into, static_cast<int>(most)));
  }

 private:
  std::optional<std::size_t> moved(int result) {
    const int error = SSL_get_error(session_.get(), result);
    const bool ended = result <= 0 && error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE;
    return ended ? std::nullopt : std::optional<std::size_t>(std::max(result, 0));
  }

  Fd socket_;
  Owned<SSL_CTX, SSL_CTX_free> context_{SSL_CTX_new(TLS_client_method())};
  Owned<SSL, SSL_free> session_{SSL_new(context_.get())};
};

class ShmWire : public Wire {
 public:
  explicit ShmWire(const std::string& address) : client_(address) {
    std::ignore = client_.channel.send(shm::kOurHello, client_.memory);
  }

  std::optional<std::size_t> write(std::string_view bytes) override {
    const iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    return has_gone() ? std::nullopt : std::optional(rung(client_.rings.write({&part, 1})));
  }

  std::optional<std::size_t> read(char* into, std::size_t most) override {
    const bool gone = has_gone();
    const iovec part{into, most};
    client_.rings.poll_input();
    const std::size_t count = rung(client_.rings.read({&part, 1}));
    return count == 0 && gone ? std::nullopt : std::optional(count);
  }

 private:
  bool has_gone() {
    while (client_.channel.receive()) {
    }
    return client_.channel.hung_up();
  }

  std::size_t rung(std::size_t moved) {
    if (moved > 0 && client_.rings.must_wake_peer(shm::kWakeForData | shm::kWakeForRoom)) {
      client_.ring();
    }
    return moved;
  }

  ShmScript client_;
};

template <typename Address>
Fd connected(Fd socket, const Address& address) {
  const timeval patience{kPatience.count(), 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "the script cannot connect");
  }
  return socket;
}

}  // namespace

Fd tcp_socket() {
  Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int buffer = 128 << 10;
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
  setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

Fd open_bare_socket(const std::string& address) {
  if (address.starts_with("shm:/")) {
    sockaddr_un name{AF_UNIX, {}};
    address.substr(4).copy(name.sun_path, sizeof name.sun_path - 1);
    return connected(Fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)), name);
  }
  const sockaddr_in place{
      AF_INET, htons(std::stoi(port_of(address))), {htonl(INADDR_LOOPBACK)}, {}};
  return connected(tcp_socket(), place);
}

std::unique_ptr<Wire> wire_on(Fd socket) { return std::make_unique<TcpWire>(std::move(socket)); }

std::unique_ptr<Wire> open_wire(const std::string& address) {
#if ZAP_HAVE_FABRIC
  if (address.starts_with("fabric:")) {
    return open_fabric_wire(port_of(address));
  }
#endif
  if (address.starts_with("shm:")) {
    return std::make_unique<ShmWire>(address);
  }
  Fd socket = open_bare_socket(address);
  return address.starts_with("tls:") ? std::make_unique<TlsWire>(std::move(socket))
                                     : wire_on(std::move(socket));
}

}  // namespace libzap::test
