#include "libzap/region/rail_watch.hpp"

#include <algorithm>

#include "support/units.hpp"

namespace libzap::region {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLongestTick = 200ms;
constexpr unsigned kLeastTicksInTimeout = 10;
constexpr std::chrono::milliseconds kPatienceWithJoin = 3s;
constexpr Clock::duration kSoon = 3s;

// A rail that connects and then fails holds up a transfer each time, so it waits longer than one
// that cannot connect. One that has never worked is perhaps not meant to.
Clock::duration longest_pause(const Rail& rail, bool has_connected) {
  const Rail::Record record = rail.record();
  if (record.is_foreign || (rail.is_learned() && !record.is_proven)) {
    return 60s;
  }
  return has_connected ? 10s : 1s;
}

}  // namespace

RailWatch::RailWatch(Client& client, Rails& rails, ConnectionPtr lead)
    : client_(client.shared_from_this()),
      rails_(rails),
      lead_(std::move(lead)),
      tick_(std::clamp<std::chrono::milliseconds>(client.timeout() / kLeastTicksInTimeout, 1ms,
                                                  kLongestTick)) {}

// Without a watch, a side rail that stalled would hold up transfers for the whole timeout.
Task<> RailWatch::run(std::shared_ptr<RailWatch> self) {
  try {
    co_await self->watch();
  } catch (const std::exception&) {
    self->lead_->endpoint().abort();
    throw;
  }
}

// The wait has a deadline even when the client is idle, so that freeing a group can end it. The
// daemon pulls a publication unasked, so its rail is looked at each second.
Task<> RailWatch::watch() {
  Event& stirred = lead_->stirred();
  Time next_tick = Clock::now();
  for (stirred.reset(); lead_->is_up(); stirred.reset()) {
    add_new_rails();
    if (next_tick == kNever && lead_->is_used()) {
      next_tick = Clock::now() + tick_;
    } else if (Clock::now() >= next_tick) {
      next_tick = tick() ? Clock::now() + tick_ : kNever;
    }
    if (next_tick != kNever) {
      join_due_rails();
    }
    const Time next_look = Clock::now() + (lead_->has_publication() ? 1s : 24h);
    const bool was_stirred = co_await stirred.wait(std::min(next_tick, next_look));
    if (!was_stirred && next_tick == kNever) {
      lead_->note_use();
    }
  }
}

void RailWatch::add_new_rails() {
  const std::vector<RailPtr> all = rails_.all();
  for (const RailPtr& rail : std::span(all).subspan(watched_.size())) {
    watched_.push_back({rail});
  }
}

// Returns whether the client is in use.
bool RailWatch::tick() {
  bool is_in_use = lead_->take_use();
  for (Watched& watched : watched_) {
    is_in_use = take_pulse(watched) || is_in_use;
  }
  for (Watched& watched : watched_) {
    if (is_in_use && watched.health.connection && watched.health.silent_ticks > 0) {
      ping(watched);
      cut_if_stalled(watched);
    }
  }
  report();
  return is_in_use;
}

// Returns whether something waits for the rail.
bool RailWatch::take_pulse(Watched& watched) {
  Health& health = watched.health;
  if (ConnectionPtr connection = watched.rail->connection(); connection != health.connection) {
    health = {std::move(connection)};
    if (health.connection) {
      ping(watched);  // for its round trip
    }
  }
  if (!health.connection) {
    return false;
  }
  const auto before =
      std::exchange(health.pulse, health.connection->endpoint().connection().pulse());
  health.had_turn = health.pulse.turns != before.turns;
  ++health.silent_ticks;
  if (health.pulse.signs_of_life != before.signs_of_life) {
    health.silent_ticks = health.ticks_behind = 0;
  }
  return health.pulse.outstanding > 0 || health.connection->has_awaited_call() ||
         (health.connection->has_publication() && *health.is_pinged);
}

void RailWatch::ping(Watched& watched) {
  const Health& health = watched.health;
  health.connection->endpoint().connection().request_turn();
  if (health.is_pinged->exchange(true)) {
    return;
  }
  const auto answered = [rail = std::weak_ptr(watched.rail), is_pinged = health.is_pinged,
                         sent = Clock::now()] {
    *is_pinged = false;
    if (const RailPtr pinged = rail.lock()) {
      pinged->note_round_trip(Clock::now() - sent);
    }
  };
  if (!health.connection->call_async(Method::kPing, "", answered)) {
    *health.is_pinged = false;
  }
}

// A connection whose thread is held up by a callback has had no chance to hear anything.
void RailWatch::cut_if_stalled(Watched& watched) {
  constexpr unsigned kTicksBeforeHelp = 2;
  Health& health = watched.health;
  const bool is_lead = health.connection == lead_;
  if (is_lead && health.silent_ticks >= kTicksBeforeHelp) {
    rails_.need_all();
  }
  const bool has_witness =
      (is_lead && is_lead_doubted_) || std::ranges::any_of(watched_, [&](const Watched& other) {
        return &other != &watched && other.health.connection && other.health.silent_ticks <= 1;
      });
  health.ticks_behind += has_witness && health.had_turn ? 1 : 0;
  const auto within_timeout = static_cast<unsigned>(client_->timeout() / tick_ * 2 / 3);
  const unsigned patience = std::max(
      std::min(is_lead ? rails_.patience_with_lead() : 0, within_timeout), Rails::kPatience);
  if (health.ticks_behind < patience) {
    return;
  }
  const ConnectionLost stall(ZAP_ERR_HOST_UNREACHABLE,
                             "{} has been silent for {}, while another rail answers",
                             health.connection->address(), format_duration(patience * tick_));
  if (is_lead) {
    watched.rail->note_failure(stall.what());
    rails_.note_lead_cut(Clock::now() - started_ < patience * tick_ + 1s);
  }
  health.connection->give_up(stall);
}

void RailWatch::join_due_rails() {
  for (Watched& watched : watched_) {
    if (!watched.is_kept && !watched.rail->connection() && Clock::now() >= watched.next_try &&
        (!watched.rail->is_learned() || rails_.are_all_needed()) && lead_->is_up()) {
      client_->spawn(keep(shared_from_this(), watched));
      watched.is_kept = true;
    }
  }
}

// The end of the lead ends the side rail, in whatever state that is.
Task<> RailWatch::keep(std::shared_ptr<RailWatch> self, Watched& watched) {
  std::shared_ptr<Dial> dial;
  try {
    dial = std::make_shared<Dial>(watched.rail->address());
    if (self->lead_->when_ended(dial.get(), [dial] { dial->abandon(); })) {
      co_await self->join_and_follow(watched, *dial);
    }
  } catch (const std::exception& error) {
    log(ZAP_LOG_DEBUG, error.what());
  }
  if (const ConnectionPtr side = dial ? dial->abandon() : nullptr) {
    co_await side->close();
  }
  self->lead_->forget(dial.get());
  self->rails_.note_tried();
  watched.is_kept = false;
  watched.next_try = Clock::now() + watched.pause;
}

// Each failure is followed by a call on the lead. If that fails too, the rail is not to blame.
Task<> RailWatch::join_and_follow(Watched& watched, Dial& dial) {
  Rail& rail = *watched.rail;
  const auto lengthen_pause = [&](bool has_connected) {
    watched.pause = std::clamp<Clock::duration>(2 * watched.pause, kLongestTick,
                                                longest_pause(rail, has_connected));
  };
  const Login::Terms terms{std::min(kPatienceWithJoin, client_->timeout()), {}, lead_};
  ConnectionPtr side;
  std::optional<WrongDaemon> refusal;
  std::optional<Failure> failure;
  try {
    side = co_await client_->dial_side_rail(dial, rail.number(), terms);
  } catch (const WrongDaemon& wrong) {
    refusal = wrong;
  } catch (const Failure& other) {
    failure = other;
  }
  if (!side) {
    lengthen_pause(false);
    if (refusal) {
      co_await note_refusal(rail, *refusal);
    } else if (failure) {
      co_await lead_->call(Method::kPing, "");
      const bool is_denied = failure->status() == ZAP_ERR_REMOTE_PERMISSION;
      leave_out(rail, failure->what(), is_denied);
    }
    co_return;
  }
  rail.note_connected(side);
  rails_.note_tried();
  take_pulse(watched);
  if (rail.should_tell(false)) {
    client_->report_notice(fmt::format("the rail {} is back", rail.address().text));
  }
  const Time joined = Clock::now();
  co_await side->await_end();
  lengthen_pause(true);
  watched.pause = Clock::now() - joined < kSoon ? watched.pause : Clock::duration();
  co_await lead_->fence(*side);
  leave_out(rail, side->cause().what());
}

// The daemon may have dropped the lead, or have been replaced, without this client's knowledge.
Task<> RailWatch::note_refusal(Rail& rail, const WrongDaemon& refusal) {
  const bool is_same_daemon = refusal.epoch == lead_->greeting().epoch;
  is_lead_doubted_ = is_lead_doubted_ || is_same_daemon || rail.record().is_proven;
  co_await lead_->call(Method::kPing, "");
  is_lead_doubted_ = false;
  leave_out(rail,
            fmt::format("{} than {}; join only the addresses of one daemon with +", refusal.what(),
                        lead_->address()),
            true);
}

// A client that is still connecting fails for a foreign rail, and so needs no notice of it.
void RailWatch::leave_out(Rail& rail, const std::string& cause, bool is_foreign) {
  rail.note_failure(cause, is_foreign);
  if (!(is_foreign && rails_.is_awaited()) && rail.should_tell(true)) {
    client_->report_notice(fmt::format("a rail is left out: {}", rail.record().cause));
  }
  report();
}

// The options of an address, such as the path of a key, are no business of the daemon's.
void RailWatch::report() {
  const auto without_options = [this](std::string text) {
    for (const Watched& watched : watched_) {
      const std::string& address = watched.rail->address().text;
      if (const std::size_t at = text.find(address); at != std::string::npos) {
        text.replace(at, address.size(), address.substr(0, address.find(',')));
      }
    }
    return text;
  };
  std::vector<RailReport> now;
  now.reserve(watched_.size());
  for (const Watched& watched : watched_) {
    RailReport& rail = now.emplace_back(watched.rail->report());
    rail.address = without_options(rail.address);
    rail.cause = without_options(rail.cause);
  }
  if (now != reported_ && (rails_.are_all_needed() || !watched_.back().rail->is_learned())) {
    lead_->call_async(Method::kReport, encode(now));
    reported_ = std::move(now);
  }
}

}  // namespace libzap::region
