#pragma once

#include "libzap/region/client.hpp"

namespace libzap::region {

// Has the daemon count a region as open in this client, from before the first kOpen until this
// object's end. A RemoteMemory owns it, and keeps the client alive.
class OpenHandle : Immovable {
 public:
  OpenHandle(Client& client, const Target& target)
      : client_(client), number_(client.holdings().add_handle(target)) {}
  ~OpenHandle() { client_.holdings().remove_handle(number_); }

  [[nodiscard]] std::uint64_t number() const { return number_; }

  void note_opened(const Description& region) {
    if (client_.holdings().note_opened(number_, region)) {
      client_.follower().wake();
    }
  }

 private:
  Client& client_;
  const std::uint64_t number_;
};

}  // namespace libzap::region
