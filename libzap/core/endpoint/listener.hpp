#pragma once

#include <vector>

#include "libzap/core/endpoint/endpoint_base.hpp"
#include "libzap/core/endpoint/link_runner.hpp"

namespace libzap {

// The part of an endpoint that listens. It makes an Arrival for each peer that its plugin reports.
class Listener final : public LinkRunner {
 public:
  explicit Listener(EndpointBase& endpoint) : LinkRunner(endpoint), endpoint_(endpoint) {}

  // Listens at the first of the addresses that this host has. After a failure it may be repeated.
  void start(const std::vector<SocketAddress>& candidates);

  // Closes the listener. Its port is free on return.
  void abort() override;

 private:
  void bind(const std::vector<SocketAddress>& candidates);
  void run(IoThread& thread) noexcept override;
  void on_alarm(Time now) override;
  void finish(IoThread& thread) noexcept;

  EndpointBase& endpoint_;
  bool closed_ = false;  // under mutex_
};

}  // namespace libzap
