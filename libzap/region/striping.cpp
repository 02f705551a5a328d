#include "libzap/region/striping.hpp"

#include <algorithm>
#include <list>

namespace libzap::region {
namespace {

static_assert(kLongestPiece <= BounceBuffers::kLongest);

bool do_overlap(const Ranges& ranges) {
  std::vector<zap_range> sorted;
  sorted.reserve(ranges.size());
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    if (ranges[index].len > 0) {
      sorted.push_back(ranges[index]);
    }
  }
  std::ranges::sort(sorted, {}, &zap_range::offset);
  return std::ranges::adjacent_find(sorted, [](const zap_range& first, const zap_range& next) {
           return first.offset + first.len > next.offset;
         }) != sorted.end();
}

// The pieces of one transfer that are under way. They end on the threads of their rails.
class Striper : Immovable {
 public:
  Striper(RemoteMemory& remote, const Ranges& ranges, const Striped& how)
      : remote_(remote), how_(how), cutter_(ranges), left_(ranges.total_length()) {}

  // Starts as many pieces as the rails have room for, and at least one if none is under way.
  void fill();

  // Takes the pieces that have ended, and tells of the ranges that are now complete.
  void collect();

  // The lead's thread may still be in the callback of an earlier operation. It cannot end a piece
  // before that has returned.
  void follow_callbacks() { start({}, 4 * kKiB); }

  [[nodiscard]] bool is_idle() const { return pieces_.empty(); }
  [[nodiscard]] bool is_done() const { return is_idle() && (left_ == 0 || failure_); }
  Event& piece_ended() { return piece_ended_; }
  void fail(std::exception_ptr failure) { failure_ = failure_ ? failure_ : std::move(failure); }
  void abandon() {
    is_abandoned_ = true;
    remote_.end_abandoned();
  }
  void check() const {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
  }

 private:
  struct Piece {
    Striper& striper;
    RailPtr rail;  // or null for the lead, where the piece is not measured
    Detour detour;
    std::size_t first_range = 0;
    std::uint64_t length = 0;
    bool has_ended = false;  // under the mutex, as are the next two
    zap_err_t status = ZAP_ERR_OK;
    std::string cause{};
  };

  struct Choice {
    RailPtr rail;
    Binding binding;  // empty on the lead
  };

  void survey();
  void start(Choice choice, std::size_t most_bytes);
  static void on_done(zap_err_t status, void* context) noexcept;
  void report_arrivals();

  RemoteMemory& remote_;
  const Striped how_;
  RangeCutter cutter_;
  std::uint64_t left_;
  std::list<Piece> pieces_;  // in the order of their starts
  std::vector<Choice> choices_;
  std::vector<RailLoad> loads_;  // of each choice
  std::vector<zap_range> ranges_;
  std::size_t reported_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> is_abandoned_ = false;

  std::mutex mutex_;
  Event piece_ended_;
};

void Striper::survey() {
  choices_.clear();
  loads_.clear();
  for (const RailPtr& rail : remote_.member().rails().all()) {
    ConnectionPtr connection = rail->connection();
    if (!connection) {
      continue;
    }
    RailLoad load = rail->load(how_.kind);
    load.own_pieces = static_cast<std::size_t>(std::ranges::count(pieces_, rail, &Piece::rail));
    Choice choice{rail, {}};
    if (connection->is_side_rail()) {
      SideMaps::Found found = remote_.side_maps().find(remote_.member(), *rail, connection);
      if (!found.map && !found.is_opening) {
        continue;
      }
      load.is_ready = !found.is_opening;
      choice.binding = {std::move(connection), std::move(found.map)};
    }
    choices_.push_back(std::move(choice));
    loads_.push_back(load);
  }
}

void Striper::fill() {
  while (left_ > 0 && !failure_) {
    survey();
    if (const std::optional<Assignment> next = assign_piece(loads_, left_)) {
      start(std::move(choices_[next->rail]), next->bytes);
    } else if (is_idle()) {
      const auto lead = std::ranges::find(
          choices_, nullptr, [](const Choice& choice) { return choice.binding.connection; });
      start(lead == choices_.end() ? Choice() : std::move(*lead), kShortestStriped / 2);
    } else {
      return;
    }
  }
}

void Striper::start(Choice choice, std::size_t most_bytes) {
  const std::size_t first_range = cutter_.ranges_done();
  cutter_.cut(ranges_, most_bytes, kRangesPerPiece);
  const RailPtr rail = choice.rail;
  Piece& piece = pieces_.emplace_back(
      Piece{*this,
            rail,
            {std::move(choice.binding), rail ? &rail->bounce_buffers() : nullptr},
            first_range,
            Ranges(ranges_).total_length()});
  left_ -= piece.length;
  if (rail) {
    rail->note_start(how_.kind, piece.length);
  }
  const Operation operation{.kind = how_.kind,
                            .map = how_.map,
                            .data = how_.map == nullptr ? nullptr : pointer_to(how_.map->address()),
                            .done = on_done,
                            .context = &piece,
                            .ranges = ranges_,
                            .abandoned = &is_abandoned_,
                            .detour = piece.detour.binding.connection ? &piece.detour : nullptr,
                            .has_its_turn = how_.map != nullptr};
  const zap_err_t refusal = attempt([&] { remote_.start_awaited(operation, false); }, set_error);
  if (refusal != ZAP_ERR_OK) {
    on_done(refusal, &piece);
    collect();
  }
}

// Once the mutex is free, the transfer may be over.
void Striper::on_done(zap_err_t status, void* context) noexcept {
  Piece& piece = *static_cast<Piece*>(context);
  Striper& striper = piece.striper;
  if (piece.rail) {
    piece.rail->note_end(striper.how_.kind, piece.length,
                         status == ZAP_ERR_OK && !piece.detour.was_left);
  }
  const std::lock_guard lock(striper.mutex_);
  piece.has_ended = true;
  piece.status = status;
  if (status != ZAP_ERR_OK) {
    keep_cause(piece.cause, zap_last_error());
  }
  striper.piece_ended_.set();
}

void Striper::collect() {
  std::list<Piece> ended;
  {
    const std::lock_guard lock(mutex_);
    piece_ended_.reset();
    for (auto piece = pieces_.begin(); piece != pieces_.end();) {
      if (const auto each = piece++; each->has_ended) {
        ended.splice(ended.end(), pieces_, each);
      }
    }
  }
  try {
    for (const Piece& piece : ended) {
      if (piece.status != ZAP_ERR_OK) {
        throw Failure(piece.status, "{}", piece.cause);
      }
      if (piece.detour.is_unfit) {
        remote_.side_maps().avoid(*piece.rail, piece.detour.binding.connection);
      }
    }
    report_arrivals();
  } catch (const std::exception&) {
    fail(std::current_exception());
  }
}

void Striper::report_arrivals() {
  const std::size_t complete = is_idle() ? cutter_.ranges_done() : pieces_.front().first_range;
  while (how_.on_arrival != nullptr && !failure_ && reported_ < complete) {
    (*how_.on_arrival)(reported_++);
  }
}

}  // namespace

bool should_stripe(Rails& rails, zap_op_kind kind, const Ranges& ranges) {
  return rails.may_stripe() && rails.should_stripe(kind, ranges.total_length()) &&
         (kind == ZAP_OP_READ || ranges.size() == 1 || !do_overlap(ranges));
}

Task<> stripe(RemoteMemory& remote, const Ranges& ranges, Striped how) {
  Executor& executor = co_await OwnExecutor();
  const std::uint64_t losses = remote.losses();
  Striper striper(remote, ranges, how);
  try {
    if (how.map != nullptr) {
      striper.follow_callbacks();
    }
    while (!striper.is_done()) {
      executor.check_interrupt();
      striper.fill();
      if (!striper.is_idle()) {
        co_await striper.piece_ended().wait_or_interrupt();
      }
      striper.collect();
    }
  } catch (const std::exception&) {
    striper.fail(std::current_exception());
    if (executor.is_interrupted()) {
      striper.abandon();
    }
  }
  while (!striper.is_idle()) {
    co_await striper.piece_ended().wait();
    striper.collect();
  }
  striper.check();
  remote.check_no_loss_since(losses);
}

}  // namespace libzap::region
