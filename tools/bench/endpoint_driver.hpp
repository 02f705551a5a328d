#pragma once

#include <vector>

#include "cli/client.hpp"
#include "tools/bench/run.hpp"

namespace libzap::bench {

// Reads, writes, echoed sends and atomics.
class EndpointDriver : public Driver {
 public:
  EndpointDriver(Run& run, std::span<const cli::Address> addresses,
                 std::chrono::milliseconds timeout);

  void start(std::uint64_t count) override;
  bool wait(Clock::time_point deadline) override { return client_->wait(deadline); }
  [[nodiscard]] const cli::Address& server() const override { return client_->address(); }
  [[nodiscard]] std::uint64_t completed() const override { return issued_; }

 private:
  bool on_event(const zap_event& event);
  void verify_count(std::uint64_t previous);
  void issue(Slot& slot);
  [[nodiscard]] bool may_issue() const;
  [[nodiscard]] MutableBytes landing(const Slot& slot) const;

  Run& run_;
  const Work& work_;
  const cli::Memory landing_;
  std::vector<Slot> slots_;
  std::size_t active_slots_ = 0;
  std::size_t next_echo_ = 0;
  std::uint64_t additions_ = 0;
  std::uint64_t issued_ = 0;
  std::uint64_t count_ = 0;
  Clock::time_point timed_since_;  // only the first slot is timed, as a clock read is not free
  std::unique_ptr<cli::Client> client_;
};

}  // namespace libzap::bench
