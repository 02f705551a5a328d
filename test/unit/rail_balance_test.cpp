// The sharing of a transfer between rails, on a simulated clock.
#include "libzap/region/rail_balance.hpp"

#include <gmock/gmock.h>

#include <deque>
#include <numeric>

namespace libzap::region {
namespace {

using namespace std::chrono_literals;

class Simulation {
 public:
  explicit Simulation(const std::vector<double>& rates) {
    for (const double rate : rates) {
      links_.push_back({rate});
    }
  }

  // Returns the transfer's rate, as a fraction of the sum of the links' rates.
  double transfer(std::uint64_t size) {
    const Time start = now_;
    for (std::uint64_t left = size; left > 0 || is_busy();) {
      if (const auto next = left > 0 ? assign_piece(loads(), left) : std::nullopt) {
        send(links_[next->rail], next->bytes);
        left -= next->bytes;
      } else {
        await_piece();
      }
    }
    const double sum = std::transform_reduce(links_.begin(), links_.end(), 0.0, std::plus(),
                                             std::mem_fn(&Link::rate));
    return static_cast<double>(size) / Seconds(now_ - start).count() / sum;
  }

  void set_rate(std::size_t link, double rate) { links_[link].rate = rate; }

 private:
  struct Link {
    [[nodiscard]] Time next_end() const { return pieces.empty() ? kNever : pieces.front().first; }

    double rate;
    Throughput throughput{};
    std::deque<std::pair<Time, std::size_t>> pieces{};
  };

  [[nodiscard]] bool is_busy() const {
    return std::ranges::any_of(links_, [](const Link& link) { return !link.pieces.empty(); });
  }

  [[nodiscard]] std::vector<RailLoad> loads() const {
    std::vector<RailLoad> all;
    all.reserve(links_.size());
    for (const Link& link : links_) {
      all.push_back({link.throughput.rate(),
                     link.throughput.queued(),
                     {},
                     link.pieces.size(),
                     link.throughput.is_due_for_trial(now_)});
    }
    return all;
  }

  void send(Link& link, std::size_t bytes) const {
    const Time start = link.pieces.empty() ? now_ : link.pieces.back().first;
    const Seconds length(static_cast<double>(bytes) / link.rate);
    link.pieces.emplace_back(start + std::chrono::duration_cast<Clock::duration>(length), bytes);
    link.throughput.note_start(bytes, now_);
  }

  void await_piece() {
    Link& link = *std::ranges::min_element(links_, {}, &Link::next_end);
    ASSERT_FALSE(link.pieces.empty());
    now_ = link.next_end();
    link.throughput.note_end(link.pieces.front().second, true, now_);
    link.pieces.pop_front();
  }

  std::vector<Link> links_;
  Time now_ = Time() + 1h;
};

TEST(RailBalance, EachRailGetsItsShareOfALongAndOfAShortTransfer) {
  for (const std::vector<double>& rates : std::vector<std::vector<double>>{
           {1e8}, {1e8, 1e8}, {1e7, 1e9}, {4e7, 1e7}, {1e10, 1e10, 1e10, 1e10}, {1e9, 1e6, 3e8}}) {
    Simulation simulation(rates);
    EXPECT_GT(simulation.transfer(256 * kMiB), 0.98) << rates.front();
    EXPECT_GT(simulation.transfer(kMiB), 0.95) << rates.front();
  }
}

TEST(RailBalance, FollowsARailThatSlowsDownAndRecovers) {
  Simulation simulation({1e8, 1e8});
  for (const double rate : {1e8, 5e6, 1e8}) {
    simulation.set_rate(1, rate);
    simulation.transfer(128 * kMiB);
    EXPECT_GT(simulation.transfer(4 * kMiB), 0.95) << rate;
  }
}

TEST(RailBalance, ARailThatWasTooSlowForAnyShareIsTriedAgain) {
  Simulation simulation({1e8, 1e6});
  const auto last_of = [&](int transfers) {
    while (--transfers > 0) {
      simulation.transfer(kMiB / 2);
    }
    return simulation.transfer(kMiB / 2);
  };
  last_of(20);
  simulation.set_rate(1, 1e8);
  EXPECT_GT(last_of(400), 0.95);
}

TEST(RailBalance, StripesOnlyWhereThatSavesMoreThanItCosts) {
  const auto pays = [](double rate, Seconds round_trip, std::uint64_t bytes) {
    const RailLoad rail{rate, 0, round_trip};
    return does_striping_pay(std::array{rail, rail}, bytes);
  };
  EXPECT_TRUE(pays(1e8, 100us, 256 * kKiB));
  EXPECT_FALSE(pays(1e10, 10us, 256 * kKiB));
  EXPECT_TRUE(pays(1e10, 10us, 4 * kMiB));
  EXPECT_FALSE(pays(1e8, 20ms, kMiB));
  EXPECT_TRUE(pays(0, 20ms, kMiB));
}

}  // namespace
}  // namespace libzap::region
