#pragma once

#include <zap/zap.h>

#include <atomic>
#include <memory>

#include "libzap/core/base/address.hpp"
#include "support/async/event.hpp"

namespace libzap::region {

// Finds the socket addresses of a server for a coroutine. getaddrinfo(3) can block for long and
// cannot be interrupted, so for an I/O thread's coroutine it runs on a thread of its own.
class NameLookup : public std::enable_shared_from_this<NameLookup> {
 public:
  explicit NameLookup(Address address) : address_(std::move(address)) {}

  Task<std::vector<SocketAddress>> run();

  // Makes run() fail now, and leaves its thread to end by itself. Any thread may call this.
  void abandon() { ended_.set(); }

 private:
  void look_up() noexcept;

  const Address address_;
  Event ended_;

  // The thread writes these, and then sets has_result_.
  std::vector<SocketAddress> candidates_;
  zap_err_t status_ = ZAP_ERR_OK;
  std::string cause_;
  std::atomic<bool> has_result_ = false;
};

}  // namespace libzap::region
