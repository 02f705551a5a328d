#include "tools/bench/rpc_driver.hpp"

#include "cli/client.hpp"

namespace libzap::bench {
namespace {

constexpr unsigned kPatienceMs = 60'000;

}  // namespace

RpcDriver::RpcDriver(Run& run, std::span<const cli::Address> addresses)
    : run_(run), lanes_(run.work.window), active_lanes_(lanes_.size()) {
  cli::try_in_turn(addresses, [&](const cli::Address& address) {
    zap_rpc_options options{};
    options.size = sizeof options;
    options.window = lanes_.size();
    zap_rpc_t rpc = nullptr;
    cli::check(zap_rpc_connect(&rpc, address.text.c_str(), &options));
    owner_.reset(rpc_ = rpc);
    cli::check(zap_rpc_wait_connected(rpc, -1));
    find_echo(address);
    server_ = &address;
  });
}

// Any other failure comes again at the first call that counts.
void RpcDriver::find_echo(const cli::Address& address) {
  for (const std::uint32_t method : {kEchoMethod, run_.work.ticket.echo_method()}) {
    zap_rpc_call_t started = nullptr;
    cli::check(zap_rpc_call(&started, rpc_, method, nullptr, 0, kPatienceMs));
    const Owned<zap_rpc_future, zap_rpc_call_free> call(started);
    const zap_rpc_result* result = nullptr;
    cli::check(zap_rpc_wait(started, -1, &result));
    if (result->outcome != ZAP_RPC_FAILED || result->code != ZAP_RPC_NO_METHOD) {
      method_ = method;
      return;
    }
  }
  throw cli::Fatal(cli::Exit::kDenied, "{} has no echo for this client. If it is zapctl bench: {}",
                   address.text, kDenial);
}

void RpcDriver::start(std::uint64_t count) {
  count_ = count;
  for (std::size_t index = 0; index < lanes_.size(); ++index) {
    lanes_[index].driver = this;
    lanes_[index].place(index, run_.work.size);
    go_on(lanes_[index], nullptr);
  }
}

bool RpcDriver::wait(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const bool done =
      changed_.wait_until(lock, deadline, [&] { return active_lanes_ == 0 || failure_; });
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  return done;
}

void RpcDriver::on_end(zap_rpc_call_t /*call*/, const zap_rpc_result* result, void* lane) {
  static_cast<Lane*>(lane)->driver->go_on(*static_cast<Lane*>(lane), result);
}

// Says whether the lane makes another call.
bool RpcDriver::check_and_count(Lane& lane, const zap_rpc_result* result) {
  if (result != nullptr && result->outcome != ZAP_RPC_REPLIED) {
    throw cli::Fatal(
        result->outcome == ZAP_RPC_FAILED ? cli::Exit::kFailed : cli::Exit::kUnreachable, "{}",
        result->error);
  }
  const bool goes_on = !run_.stopping.load(std::memory_order_relaxed) && tickets_++ < count_;
  const bool timed = &lane == lanes_.data();
  if (result != nullptr && timed && weight_of(lane.round) > 0) {
    run_.latencies.add(Clock::now() - lane.since, weight_of(lane.round));
  }
  if (result != nullptr) {
    run_.verify(lane, bytes_at(result->data, result->len), run_.checks_in_full(lane, !goes_on),
                server());
  }
  if (timed && weight_of(lane.round + 1) > 0) {
    lane.since = Clock::now();
  }
  return goes_on;
}

[[gnu::flatten]] void RpcDriver::go_on(Lane& lane, const zap_rpc_result* result) noexcept {
  std::exception_ptr failure;
  try {
    for (Owned<zap_rpc_future, zap_rpc_call_free> call; check_and_count(lane, result);) {
      ++lane.round;
      const Bytes bytes = run_.expected(lane);
      zap_rpc_call_t next = nullptr;
      cli::check(zap_rpc_call(&next, rpc_, method_, bytes.data(), bytes.size(), kPatienceMs));
      call.reset(next);
      if (zap_rpc_then(next, on_end, &lane)) {
        return;
      }
      cli::check(zap_rpc_wait(next, 0, &result));
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  --active_lanes_;
  if (!failure_) {
    failure_ = failure;
  }
  changed_.notify_all();
}

}  // namespace libzap::bench
