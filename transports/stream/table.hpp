#pragma once

#include "transports/plugin.hpp"
#include "transports/stream/connection.hpp"

namespace libzap::stream {

// Returns the table of a transport that speaks the stream protocol. Both functions take (link,
// address, length): `Listen` returns the listener's handler, and `Dial` a pipe.
template <auto Listen, auto Dial>
zap_transport table_for(const char* name, unsigned capabilities) {
  zap_transport table =
      handler_table(name, kLongestMessage, capabilities | ZAP_CAP_ISOLATION | ZAP_CAP_ATOMICS);
  if ((capabilities & ZAP_CAP_REGISTRATION) == 0) {
    table.admit = nullptr;
  }
  table.listen = [](zap_link_t link, const sockaddr* address, socklen_t len, void** self) {
    return start_link(self, [&] { return Listen(link, address, len); });
  };
  table.connect = [](zap_link_t link, const sockaddr* address, socklen_t len, const void* data,
                     std::size_t data_len, void** self) {
    return start_link(self, [&] {
      Connection::check_greeting(bytes_at(data, data_len), ZAP_ERR_PARAMETER);
      auto connection = std::make_unique<Connection>(link, Dial(link, address, len));
      connection->connect(bytes_at(data, data_len));
      return connection;
    });
  };
  return table;
}

}  // namespace libzap::stream
