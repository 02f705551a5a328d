#pragma once

#include <zap/rpc.h>

#include <condition_variable>
#include <mutex>
#include <vector>

#include "support/owned.hpp"
#include "tools/bench/run.hpp"

namespace libzap::bench {

// Drives calls to the server's echo method on one connection. Driver says who owns it and which
// threads use it.
class RpcDriver : public Driver {
 public:
  RpcDriver(Run& run, std::span<const cli::Address> addresses);

  void start(std::uint64_t count) override;
  bool wait(Clock::time_point deadline) override;
  [[nodiscard]] const cli::Address& server() const override { return *server_; }
  [[nodiscard]] std::uint64_t completed() const override {
    return std::min(calls_claimed_.load(), count_);
  }

 private:
  // A slot has one call in flight, so only one thread uses it at a time.
  struct CallSlot : Slot {
    RpcDriver* driver = nullptr;
    Clock::time_point started_at;
  };

  static void on_end(zap_rpc_call_t call, const zap_rpc_result* result, void* slot);
  void continue_calls(CallSlot& slot, const zap_rpc_result* result) noexcept;
  void find_echo(const cli::Address& address);
  bool check_and_count(CallSlot& slot, const zap_rpc_result* result);

  Run& run_;
  const cli::Address* server_ = nullptr;
  zap_rpc_t rpc_ = nullptr;
  std::uint32_t method_ = kEchoMethod;
  std::vector<CallSlot> slots_;
  std::atomic<std::uint64_t> calls_claimed_ = 0;
  std::uint64_t count_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t active_slots_;
  std::exception_ptr failure_;

  // The connection comes last, because its callbacks use the other members.
  Owned<zap_rpc, zap_rpc_free> owner_;
};

}  // namespace libzap::bench
