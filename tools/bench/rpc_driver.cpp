#include "tools/bench/rpc_driver.hpp"

#include "cli/client.hpp"
#include "cli/program.hpp"

namespace libzap::bench {
namespace {

constexpr unsigned kCallTimeoutMs = 60'000;

}  // namespace

RpcDriver::RpcDriver(Run& run, std::span<const cli::Address> addresses)
    : run_(run), slots_(run.workload.window), active_slots_(slots_.size()) {
  cli::try_each_address(addresses, [&](const cli::Address& address) {
    zap_rpc_options options{};
    options.size = sizeof options;
    options.window = slots_.size();
    zap_rpc_t rpc = nullptr;
    cli::check(zap_rpc_connect(&rpc, address.text.c_str(), &options));
    owner_.reset(rpc_ = rpc);
    cli::check(zap_rpc_wait_connected(rpc, -1));
    find_echo(address);
    server_ = &address;
  });
}

// Finds the method number under which the server offers its echo to this client. Only "no such
// method" matters here, because any other failure recurs at the first measured call.
void RpcDriver::find_echo(const cli::Address& address) {
  for (const std::uint32_t method : {kEchoMethod, run_.workload.token.echo_method()}) {
    zap_rpc_call_t started = nullptr;
    cli::check(zap_rpc_call(&started, rpc_, method, nullptr, 0, kCallTimeoutMs));
    const Owned<zap_rpc_future, zap_rpc_call_free> call(started);
    const zap_rpc_result* result = nullptr;
    cli::check(zap_rpc_wait(started, -1, &result));
    if (result->outcome != ZAP_RPC_FAILED || result->code != ZAP_RPC_NO_METHOD) {
      method_ = method;
      return;
    }
  }
  throw cli::Fatal(cli::Exit::kDenied, "{} has no echo for this client. If it is zapctl bench: {}",
                   address.text, kAccessDenied);
}

void RpcDriver::start(std::uint64_t count) {
  count_ = count;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].driver = this;
    slots_[index].set_index(index, run_.workload.size);
    continue_calls(slots_[index], nullptr);
  }
}

bool RpcDriver::wait(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const bool done =
      changed_.wait_until(lock, deadline, [&] { return active_slots_ == 0 || failure_; });
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  return done;
}

void RpcDriver::on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* result, void* slot) {
  static_cast<CallSlot*>(slot)->driver->continue_calls(*static_cast<CallSlot*>(slot), result);
}

// Verifies and times the slot's last call, if `result` is not null. Returns whether the slot makes
// another call.
bool RpcDriver::check_and_count(CallSlot& slot, const zap_rpc_result* result) {
  if (result != nullptr && result->outcome != ZAP_RPC_REPLIED) {
    throw cli::Fatal(
        result->outcome == ZAP_RPC_FAILED ? cli::Exit::kFailed : cli::Exit::kUnreachable, "{}",
        result->error);
  }
  const bool continues =
      !run_.stopping.load(std::memory_order_relaxed) && calls_claimed_++ < count_;
  const bool timed = &slot == slots_.data();
  if (result != nullptr && timed && sample_weight(slot.round) > 0) {
    run_.latencies.add(Clock::now() - slot.started_at, sample_weight(slot.round));
  }
  if (result != nullptr) {
    run_.verify(slot, bytes_at(result->data, result->len), run_.checks_in_full(slot, !continues),
                server());
  }
  if (timed && sample_weight(slot.round + 1) > 0) {
    slot.started_at = Clock::now();
  }
  return continues;
}

[[gnu::flatten]] void RpcDriver::continue_calls(CallSlot& slot,
                                                const zap_rpc_result* result) noexcept {
  std::exception_ptr failure;
  try {
    for (Owned<zap_rpc_future, zap_rpc_call_free> call; check_and_count(slot, result);) {
      ++slot.round;
      const Bytes bytes = run_.expected(slot);
      zap_rpc_call_t next = nullptr;
      cli::check(zap_rpc_call(&next, rpc_, method_, bytes.data(), bytes.size(), kCallTimeoutMs));
      call.reset(next);
      if (zap_rpc_then(next, on_end, &slot)) {
        return;
      }
      cli::check(zap_rpc_wait(next, 0, &result));
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  --active_slots_;
  if (!failure_) {
    failure_ = failure;
  }
  changed_.notify_all();
}

}  // namespace libzap::bench
