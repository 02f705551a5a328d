// Random work on rails with random faults, against a plain model. ZAP_TEST_WALKS sets the number of
// seeds.
#include "test/service/rails.hpp"

namespace libzap::test {
namespace {

using State = FaultyLink::State;
constexpr std::size_t kSpan = 3 * kMiB;  // of each region, so that most writes overlap
constexpr std::size_t kMostStarted = 6;

// At every moment one link is up.
void play_faults(std::deque<FaultyLink>& links, unsigned seed) {
  constexpr std::array kStates{State::kUp, State::kSlow, State::kSilent, State::kSilent,
                               State::kCut};
  std::mt19937 random(seed);
  for (int round = 0; round < 12; ++round) {
    const std::size_t sound = random() % links.size();
    links[sound].set(State::kUp);
    for (std::size_t index = 0; index < links.size(); ++index) {
      links[index].set(index == sound ? State::kUp : kStates.at(random() % kStates.size()));
    }
    std::this_thread::sleep_for(
        std::chrono::milliseconds(random() % 3 == 0 ? 1600 : random() % 300));
    for (FaultyLink& link : links) {
      link.set(State::kUp);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 600));
  }
}

class Walk {
 public:
  Walk(const RegionClient& client, unsigned seed)
      : random_(seed), raw_(client.open("raw")), versioned_(client.open("versioned")) {
    versioned_.store(version_);
  }

  void step() {
    constexpr std::array kSteps{&Walk::write,       &Walk::write_batch, &Walk::start_several,
                                &Walk::read,        &Walk::change_word, &Walk::store,
                                &Walk::commit_draft};
    (this->*kSteps.at(random_() % kSteps.size()))();
  }

  void expect_model(const RegionClient& client) const {
    Value found(kSpan);
    client.open("raw").read(0, found);
    EXPECT_TRUE(found == model_);
    client.open("versioned").load(found);
    EXPECT_TRUE(found == version_);
  }

 private:
  // Some of the noise, and the place where it is to go.
  Range any_range() {
    const std::size_t length = 1 + random_() % (random_() % 3 == 0 ? 100 : kSpan);
    return {random_() % (kSpan - length + 1), &noise_[random_() % (kSpan - length + 1)], length};
  }
  static std::span<std::byte> bytes_of(const Range& range) {
    return {static_cast<std::byte*>(range.buf), range.len};
  }
  static void apply(Value& model, const Range& range) {
    std::ranges::copy(bytes_of(range), &model[range.offset]);
  }
  [[nodiscard]] Value modelled(const Range& range) const {
    const auto part = std::span(model_).subspan(range.offset, range.len);
    return {part.begin(), part.end()};
  }

  void write() {
    const Range range = any_range();
    raw_.write(range.offset, bytes_of(range));
    apply(model_, range);
  }

  void write_batch() {
    const std::vector<Range> ranges{any_range(), any_range(), any_range()};
    raw_.write(ranges);
    for (const Range& range : ranges) {
      apply(model_, range);
    }
  }

  void read() {
    const Range range = any_range();
    Value found(range.len);
    raw_.read(range.offset, found);
    EXPECT_TRUE(found == modelled(range));
  }

  // A blocking call follows the asynchronous ones, and must not overtake them.
  void start_several() {
    std::vector<Future<void>> started;
    std::vector<std::pair<std::span<std::byte>, Value>> reads;
    for (std::size_t left = 1 + random_() % kMostStarted; left > 0; --left) {
      const Range range = any_range();
      if (random_() % 3 == 0) {
        const auto into = std::span(arrivals_).subspan(reads.size() * kSpan, range.len);
        started.push_back(raw_.read(range.offset, arrivals_map_, into));
        reads.emplace_back(into, modelled(range));
      } else {
        started.push_back(raw_.write(range.offset, noise_map_, bytes_of(range)));
        apply(model_, range);
      }
    }
    random_() % 2 == 0 ? read() : write();
    std::ranges::for_each(started, &Future<void>::get);
    for (const auto& [found, expected] : reads) {
      EXPECT_TRUE(std::ranges::equal(found, expected));
    }
  }

  // A call that is left in doubt must have happened or not, for good.
  static bool is_in_doubt(const std::function<void()>& call) {
    try {
      call();
      return false;
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), ZAP_ERR_FLUSH) << error.what();
      return true;
    }
  }

  void change_word() {
    const std::size_t offset = random_() % (kSpan / 8) * 8;
    std::uint64_t word = 0;
    std::memcpy(&word, &model_[offset], sizeof word);
    std::uint64_t after = word + 7;
    const auto change = [&] {
      EXPECT_EQ(
          random_() % 2 == 0 ? raw_.fetch_add(offset, 7) : raw_.compare_swap(offset, word, after),
          word);
    };
    if (is_in_doubt(change)) {
      raw_.read(offset, std::as_writable_bytes(std::span(&after, 1)));
      EXPECT_THAT(after, testing::AnyOf(word, word + 7));
    }
    std::memcpy(&model_[offset], &after, sizeof after);
  }

  void commit(const Value& next, const std::function<void()>& call) {
    const bool may_have_failed = is_in_doubt(call);
    Value found;
    versioned_.load(found);
    EXPECT_TRUE(found == next || (may_have_failed && found == version_));
    version_ = found;
  }

  void store() {
    Value next = version_;
    apply(next, any_range());
    commit(next, [&] { versioned_.store(next); });
  }

  // A draft lapses only if its client has been away while it was wanted, which this one is not.
  void commit_draft() {
    Value next = version_;
    Region draft = versioned_.draft();
    std::vector<Future<void>> started;
    for (int count = 0; count < 3; ++count) {
      const Range range = any_range();
      started.push_back(draft.write(range.offset, noise_map_, bytes_of(range)));
      apply(next, range);
    }
    std::ranges::for_each(started, &Future<void>::get);
    commit(next, [&] { draft.commit(kSpan); });
  }

  std::mt19937_64 random_;
  Value noise_ = random_value(kSpan, random_());
  const Map noise_map_{noise_};
  Value arrivals_ = Value(kMostStarted * kSpan);
  const Map arrivals_map_{arrivals_};
  Value model_ = Value(kSpan);
  Value version_ = Value(kSpan);
  Region raw_;
  Region versioned_;
};

TEST(Rails, RandomWorkUnderRandomFaultsMatchesAPlainModel) {
  const std::string walks = variable("ZAP_TEST_WALKS");
  for (unsigned seed = 1; seed <= (walks.empty() ? 1 : std::stoul(walks)); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Railway railway(3);
    const RegionClient client = railway.connect();
    Walk walk(client, seed);
    std::atomic<bool> has_faults = true;
    const std::jthread faults([&] {
      play_faults(railway.links, seed);
      has_faults = false;
    });
    while (has_faults && !HasFailure()) {
      walk.step();
    }
    const auto is_empty = [](const FaultyLink& link) { return link.kept() == 0; };
    wait_for([&] { return std::ranges::all_of(railway.links, is_empty); }, "the last late bytes");
    walk.expect_model(railway.daemon.client());
    for (const RailInfo& rail : client.rails()) {
      EXPECT_GT(rail.traffic.written_bytes, 0U) << rail.address;
    }
  }
}

}  // namespace
}  // namespace libzap::test
