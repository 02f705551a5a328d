#pragma once

#include "cli/client.hpp"
#include "tools/bench/window_driver.hpp"

namespace libzap::bench {

// Drives reads, writes, echoed sends or atomics on one connection to the benchmark's own server.
// Driver says who owns it and which threads use it.
class EndpointDriver final : public WindowDriver {
 public:
  EndpointDriver(Run& run, std::span<const cli::Address> addresses,
                 std::chrono::milliseconds timeout)
      : WindowDriver(run),
        client_(cli::Client::connect(addresses, run.workload.encode(), timeout)) {}

  void start(std::uint64_t count) override;
  bool wait(Clock::time_point deadline) override;
  [[nodiscard]] const cli::Address& server() const override { return client_->address(); }

 private:
  void read(std::size_t offset, MutableBytes into, WindowSlot& slot) override {
    client_->read(offset, destination_, into, &slot);
  }
  void submit(MutableBytes bytes, WindowSlot& slot) override;
  bool on_event(const zap_event& event);

  std::atomic<std::size_t> next_echo_ = 0;

  // Only the thread that calls wait() uses these four.
  const std::chrono::milliseconds peer_timeout_ = cli::Waiting::peer_timeout();
  std::size_t echoes_seen_ = 0;
  Clock::time_point last_check_ = Clock::now();
  Clock::duration silence_{};

  std::unique_ptr<cli::Client> client_;
};

}  // namespace libzap::bench
