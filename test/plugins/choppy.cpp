// A transport for tests: the stream protocol over a TCP pipe that splits and stalls at any byte.
#include <atomic>
#include <random>

#include "transports/sock/socket.hpp"
#include "transports/sock/socket_pipe.hpp"
#include "transports/stream/acceptor.hpp"
#include "transports/stream/table.hpp"

namespace libzap::test {
namespace {

class ChoppyPipe : public sock::SocketPipe {
 public:
  using SocketPipe::SocketPipe;

  std::optional<std::size_t> read(std::span<iovec> parts) override {
    std::vector<iovec> some = chop(parts);
    return some.empty() ? 0 : SocketPipe::read(some);
  }

  std::size_t write(std::span<iovec> parts) override {
    std::vector<iovec> some = chop(parts);
    return some.empty() ? 0 : SocketPipe::write(some);
  }

 private:
  // One time in four, nothing. Otherwise up to 256 KiB, with each order of magnitude as likely.
  std::vector<iovec> chop(std::span<iovec> parts) {
    std::size_t left = random_() % 4 == 0 ? 0 : 1 + random_() % (std::size_t{1} << random_() % 19);
    std::vector<iovec> some;
    for (const iovec& part : parts) {
      if (const std::size_t length = std::min(left, part.iov_len); length > 0) {
        some.push_back({part.iov_base, length});
        left -= length;
      }
    }
    return some;
  }

  static inline std::atomic<unsigned> seeds;
  std::mt19937 random_{++seeds};
};

auto listen(zap_link_t link, const sockaddr* address, socklen_t len) {
  return std::make_unique<stream::Acceptor>(link, sock::listen_on(link, {address, len}),
                                            [](zap_link_t peer, Fd socket, const auto& remote) {
                                              sock::record_addresses(peer, socket, remote);
                                              return std::make_unique<ChoppyPipe>(
                                                  peer, std::move(socket));
                                            });
}

auto dial(zap_link_t link, const sockaddr* address, socklen_t len) {
  return std::make_unique<ChoppyPipe>(link, sock::connect_to(link, {address, len}));
}

}  // namespace
}  // namespace libzap::test

const zap_transport* zap_plugin() {
  static const zap_transport table =
      libzap::stream::table_for<libzap::test::listen, libzap::test::dial>("choppy", 0);
  return &table;
}
