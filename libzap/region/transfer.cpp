#include "libzap/region/transfer.hpp"

#include <algorithm>
#include <array>

#include "libzap/region/direct.hpp"
#include "libzap/region/striping.hpp"
#include "support/async/completion.hpp"

namespace libzap::region {
namespace {

// A transfer goes in pieces, of which several are in flight. With an adapter, each of those has a
// bounce buffer.
constexpr std::size_t kPiecesInFlight = 8;

// One operation, which the waiting thread polls for where that pays.
class Piece : Immovable {
 public:
  void start(RemoteMemory& remote, Operation operation, bool may_block) {
    completion_.start([&](Completion* context) {
      operation.done = Completion::on_done;
      operation.context = context;
      operation.abandoned = &abandoned_;
      return attempt([&] { polled_ = remote.start_awaited(operation, may_block); }, set_error);
    });
  }

  void send_now() const {
    if (polled_) {
      polled_->send_from_this_thread();
    }
  }

  // One of these two must follow each start(), before the thread sleeps.
  void poll() {
    if (const ConnectionPtr connection = std::move(polled_)) {
      connection->poll_until(completion_.ended());
    }
  }
  void leave_to_io_thread() {
    if (const ConnectionPtr connection = std::move(polled_)) {
      connection->endpoint().connection().stop_polling();
    }
  }

  [[nodiscard]] bool has_ended() const { return completion_.ended().is_set(); }
  Event::Wait wait() { return completion_.wait(); }
  Event::Wait wait_or_interrupt() { return completion_.wait_or_interrupt(); }
  void abandon() { abandoned_ = true; }
  void check() const { completion_.check(); }
  [[nodiscard]] std::exception_ptr failure() const noexcept {
    try {
      check();
      return nullptr;
    } catch (const std::exception&) {
      return std::current_exception();
    }
  }

 private:
  Completion completion_;
  ConnectionPtr polled_;
  std::atomic<bool> abandoned_ = false;
};

Event::Wait wait_for(Piece& piece, std::span<Piece> window) {
  piece.poll();
  if (!piece.has_ended()) {
    std::ranges::for_each(window, &Piece::leave_to_io_thread);
  }
  return piece.wait_or_interrupt();
}

// Makes the pieces end soon, whatever the daemon does. They may have taken effect.
void abandon(RemoteMemory& remote, std::span<Piece> pieces) {
  std::ranges::for_each(pieces, &Piece::leave_to_io_thread);
  if (!std::ranges::all_of(pieces, &Piece::has_ended)) {
    std::ranges::for_each(pieces, &Piece::abandon);
    remote.end_abandoned();
  }
}

// Tells the caller of a transfer which of its ranges are complete. Pieces end in order.
class Arrivals {
 public:
  explicit Arrivals(const std::function<void(std::size_t)>* report) : report_(report) {}

  void note_start(std::size_t piece, const RangeCutter& cutter) {
    ends_[piece % ends_.size()] = cutter.ranges_done();
  }
  void note_end(std::size_t piece) {
    while (report_ != nullptr && reported_ < ends_[piece % ends_.size()]) {
      (*report_)(reported_++);
    }
  }

 private:
  const std::function<void(std::size_t)>* report_;
  std::array<std::size_t, kPiecesInFlight> ends_{};
  std::size_t reported_ = 0;
};

Task<> transfer_in_pieces(RemoteMemory& remote, zap_op_kind kind, const Ranges& ranges,
                          bool may_poll, const std::function<void(std::size_t)>* on_arrival) {
  Executor& executor = co_await OwnExecutor();
  const std::uint64_t losses = remote.losses();
  std::array<Piece, kPiecesInFlight> window;
  RangeCutter cutter(ranges);
  Arrivals arrivals(on_arrival);
  std::vector<zap_range> part;
  std::size_t started = 0;
  std::exception_ptr failure;
  try {
    do {
      Piece& piece = window[started % window.size()];
      co_await wait_for(piece, window);
      piece.check();
      executor.check_interrupt();
      arrivals.note_end(started);  // of the piece that had this place
      cutter.cut(part, BounceBuffers::kLongest, kRangesPerPiece);
      piece.start(remote, {.kind = kind, .ranges = part}, may_poll);
      arrivals.note_start(started++, cutter);
      if (!cutter.at_end()) {
        piece.send_now();
      }
    } while (!cutter.at_end());
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  try {
    for (std::size_t index = started - std::min(started, window.size()); index < started; ++index) {
      Piece& piece = window[index % window.size()];
      co_await wait_for(piece, window);
      if (!failure) {
        failure = piece.failure();
      }
      if (!failure) {
        arrivals.note_end(index);
      }
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
    abandon(remote, window);
  }
  if (failure) {
    for (Piece& piece : window) {
      co_await piece.wait();
    }
    std::rethrow_exception(failure);
  }
  if (started > 1) {
    remote.check_no_loss_since(losses);
  }
}

Task<> transfer_over_rails(RemoteMemory& remote, zap_op_kind kind, const Ranges& ranges,
                           bool may_poll, const std::function<void(std::size_t)>* on_arrival) {
  return should_stripe(remote.member().rails(), kind, ranges)
             ? stripe(remote, ranges, {kind, nullptr, on_arrival})
             : transfer_in_pieces(remote, kind, ranges, may_poll, on_arrival);
}

}  // namespace

Task<> transfer(RemoteMemory& remote, zap_op_kind kind, Ranges ranges, Company company) {
  remote.check(kind, ranges, nullptr);
  const Executor& executor = co_await OwnExecutor();
  if (!executor.may_block() || !remote.find_view() || !copy_directly(remote, kind, ranges)) {
    const bool may_poll = executor.may_block() && company == Company::kAlone;
    co_await transfer_over_rails(remote, kind, ranges, may_poll, nullptr);
  }
}

Task<> read_blocks(RemoteMemory& remote, std::span<const zap_range> ranges,
                   const std::function<void(std::size_t)>& on_arrival) {
  remote.check(ZAP_OP_READ, Ranges(ranges), nullptr);
  const Executor& executor = co_await OwnExecutor();
  constexpr std::size_t kCachedBytes = 256 * kKiB;
  std::size_t done = 0;
  if (executor.may_block() && remote.find_view()) {
    const Ranges all(ranges);
    std::vector<zap_range> piece;
    for (RangeCutter cutter(all); !cutter.at_end();) {
      cutter.cut(piece, kCachedBytes, kRangesPerPiece);
      if (!copy_directly(remote, ZAP_OP_READ, Ranges(piece))) {
        break;
      }
      while (done < cutter.ranges_done()) {
        on_arrival(done++);
      }
    }
  }
  if (done < ranges.size()) {
    const Ranges rest(ranges.subspan(done));
    const std::function<void(std::size_t)> report = [&](std::size_t index) {
      on_arrival(done + index);
    };
    co_await transfer_over_rails(remote, ZAP_OP_READ, rest, executor.may_block(), &report);
  }
}

Failure atomic_in_doubt(const RemoteMemory& remote) {
  return {ZAP_ERR_FLUSH, "{}the daemon went away, or took back the memory of '{}', meanwhile",
          kAtomicInDoubt, remote.target().name};
}

Task<std::uint64_t> atomic_on(RemoteMemory& remote, std::uint64_t offset, zap_atomic atomic) {
  const Operation operation{ZAP_OP_ATOMIC, offset,  sizeof atomic.previous,
                            nullptr,       nullptr, &atomic};
  remote.check(operation);
  const Executor& executor = co_await OwnExecutor();
  const bool may_block = executor.may_block();
  const DirectAtomic direct = may_block && remote.find_view()
                                  ? change_directly(remote, offset, atomic)
                                  : DirectAtomic::kNotTried;
  if (direct == DirectAtomic::kInDoubt) {
    throw atomic_in_doubt(remote);
  }
  if (direct == DirectAtomic::kNotTried) {
    Piece piece;
    piece.start(remote, operation, may_block);
    piece.poll();
    try {
      co_await piece.wait_or_interrupt();
    } catch (const std::exception&) {
      abandon(remote, {&piece, 1});
    }
    co_await piece.wait();
    piece.check();
  }
  co_return atomic.previous;
}

}  // namespace libzap::region
