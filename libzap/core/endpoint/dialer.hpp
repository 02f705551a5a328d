#pragma once

#include <optional>
#include <vector>

#include "libzap/core/endpoint/endpoint_base.hpp"

namespace libzap {

// Tries the addresses of one host in turn, and keeps the failure that tells the most.
// A Connection owns it until the handshake is over.
class Dialer {
 public:
  Dialer(std::vector<SocketAddress> candidates, Bytes data)
      : candidates_(std::move(candidates)), data_(data.begin(), data.end()) {}

  // Starts a link to the first of the remaining addresses that can be tried at all. If there is
  // none, it throws the most telling failure.
  std::unique_ptr<Link> dial_next(EndpointBase& endpoint);

  void note_failure(const Failure& failure);

 private:
  std::vector<SocketAddress> candidates_;
  std::vector<unsigned char> data_;
  std::optional<Failure> failure_;
};

}  // namespace libzap
