// How a thread other than the connection's own drives its link.
#include <thread>

#include "libzap/core/endpoint/connection.hpp"

namespace libzap {

// The caller may exit next, so its messages must leave first. But it may also hold a lock that a
// callback is waiting for, so it drives the link itself rather than wait for the link's thread.
void Connection::drain_on_this_thread() {
  using namespace std::chrono_literals;
  // Once all is in the kernel, a peer that has stalled is left to the link's thread.
  constexpr auto kLongestLinger = 500ms;
  std::uint64_t advances = 0;
  Time last_advance = Clock::now();
  for (auto pause = 0us;; std::this_thread::sleep_for(pause)) {
    const std::lock_guard lock(*link_);
    apply_requests(false);
    link_->progress(-1, ZAP_TP_READABLE | ZAP_TP_WRITABLE);
    const bool advanced = std::exchange(advances, link_->advances()) != link_->advances();
    last_advance = advanced ? Clock::now() : last_advance;
    const auto waited = Clock::now() - last_advance;
    if (waited >= endpoint_.settings().peer_timeout) {
      watchdog_.time_out(*link_, Watchdog::Wait::kClose);
    }
    if (link_->ended()) {
      link_->stop();
    }
    if (link_->ended() || (link_->lingering() && waited >= kLongestLinger)) {
      break;
    }
    pause = advanced ? 0us : std::min(2 * pause + 20us, 1000us);
  }
  schedule();
}

// Returns whether anything has moved. The caller holds the link's lock.
bool Connection::poll_once(TakeCompletion take) {
  const auto moves = [this] { return link_->advances() + link_->signs_of_life(); };
  const std::uint64_t before = moves();
  const Time timer = link_->timer();
  apply_requests(false);
  if (!link_->has_events()) {  // a callback sees its message before the next request is served
    link_->progress(-1, link_->has_buffered_input() ? 0 : ZAP_TP_READABLE | ZAP_TP_WRITABLE);
  }
  while (const Item* item = link_->next_event()) {
    if (!item->caller_polls || item->status != ZAP_ERR_OK ||
        (!item->batch_continues && !take(endpoint_.dispatcher().event_for(*item)))) {
      break;
    }
    link_->take_next_event();
  }
  if (link_->has_events() || link_->ended() || link_->timer() != timer) {
    schedule();
  }
  return moves() != before;
}

void Connection::send_from_this_thread(TakeCompletion take) noexcept {
  if (const std::unique_lock lock(*link_, std::try_to_lock); lock) {
    poll_once(take);
  }
}

[[gnu::flatten]] void Connection::poll_until(const Event& done, TakeCompletion take) noexcept {
  Time now = Clock::now();
  Time moved_at = now;
  Time yielded_at = now;
  bool finished = done.is_set();
  bool pays = true;
  while (!finished && pays) {
    std::unique_lock lock(*link_, std::try_to_lock);
    const bool moved = lock && poll_once(take);
    lock = {};
    finished = done.is_set();
    if (!finished && now - std::max(moved_at, yielded_at) >= kYieldInterval) {
      std::this_thread::yield();
      yielded_at = now;
    }
    now = Clock::now();
    pays = now - moved_at < (moved ? CallerPolling::kLongestMove : CallerPolling::kLongestPoll);
    moved_at = moved ? now : moved_at;
  }
  const std::lock_guard lock(*link_);
  if (pays) {
    polling_.note_success(now);
  } else {
    polling_.note_failure();
  }
  const bool awaits_loan = link_->is_attached() && polling_.loan_end(now) != kNever;
  if (!pays || awaits_loan || link_->needs_run() || link_->wants_turn()) {
    schedule();
  }
}

}  // namespace libzap
