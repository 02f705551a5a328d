// api-walk ADDRESS SEED STEPS [fork] [exit] [starve]
// Three threads, and the callbacks, each take random steps over the API, and check the invariants
// of docs/architecture.md, by whose numbers a failure is named. With `exit` it exits in mid-walk.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <list>
#include <map>
#include <optional>
#include <set>

#include "test/survival/walk/side.hpp"

namespace libzap::test {
namespace {

using namespace std::chrono_literals;

// The newest few of a kind. What it pushes out is let go with no lock held.
template <typename T>
class Pool {
 public:
  explicit Pool(std::size_t most) : most_(most) {}

  T add(T fresh) {
    const std::lock_guard lock(mutex_);
    if (items_.size() < most_) {
      items_.push_back(std::move(fresh));
      return {};
    }
    return std::exchange(items_[draw(most_)], std::move(fresh));
  }

  T pick(bool remove = false) {
    const std::lock_guard lock(mutex_);
    if (items_.empty()) {
      return {};
    }
    std::swap(items_[draw(items_.size())], items_.back());
    T picked = items_.back();
    items_.resize(items_.size() - (remove ? 1 : 0));
    return picked;
  }

 private:
  std::size_t most_;
  std::mutex mutex_;
  std::vector<T> items_;
};

struct Port : Immovable {
  ~Port() {
    require(zap_ep_listening(ep) == 1, "a listener lasts until it is closed");
    if (draw(2) == 0) {
      worked(call(zap_close, ep));
    }
    call(zap_free, ep);
  }

  zap_ep_t ep = nullptr;
};

struct World {
  unsigned seed = 0;
  bool forks = false;
  zap_addr_t address = nullptr;
  zap_t transport = nullptr;
  std::atomic<bool> walking = true;
  Pool<std::shared_ptr<Port>> ports{2};
  Pool<Side*> sides{12};
  Pool<Side*> undecided{2};
  Pool<AreaPtr> areas{32};

  std::mutex mutex;
  std::list<Side> all_sides;
  std::map<std::uint32_t, std::weak_ptr<Area>> writable;
  std::uint32_t last_number = 0;
};

World& world = *new World;  // the program may exit at any time

Side& adopt(zap_ep_t ep) {
  const std::lock_guard lock(world.mutex);
  return world.all_sides.emplace_back(ep);
}

void enrol(Side& side) {
  if (Side* ousted = world.sides.add(&side)) {
    ousted->close(draw(2) == 0);
    ousted->free();
  }
}

void answer(Side& side) {
  if (const unsigned choice = draw(12); choice == 0) {
    side.reject();
  } else if (choice < 3) {
    choice == 1 ? side.close(false) : void();
    side.free();
  } else {
    side.accept();
    enrol(side);
  }
}

void on_request(zap_ep_t ep, zap_event_t event) {
  const Shelter shelter;
  require(!in_call && event->type == ZAP_EVENT_CONNECT_REQUEST, "1: a listener gets requests");
  Side* side = &adopt(ep);
  if (side = draw(4) == 0 ? world.undecided.add(side) : side; side != nullptr) {
    answer(*side);
  }
}

void listen() {
  zap_ep_t ep = call(zap_new, world.transport, on_request);
  if (ep != nullptr && worked(call(zap_listen_addr, ep, world.address))) {
    const auto port = std::make_shared<Port>();
    port->ep = ep;
    world.ports.add(port);
  } else {
    call(zap_free, ep);
  }
}

// Some are never connected.
void connect() {
  const auto port = world.ports.pick();
  zap_ep_t ep = port ? call(zap_new, world.transport, Side::on_event) : nullptr;
  if (ep == nullptr) {
    return;
  }
  Side& side = adopt(ep);
  zap_addr_t address = nullptr;
  if (draw(10) != 0 && worked(zap_addr_parse(&address, zap_ep_local_addr(port->ep)))) {
    side.connect(address);
  }
  zap_addr_free(address);
  enrol(side);
}

// Each order of magnitude is as likely.
std::size_t any_size(unsigned bits) { return 1 + draw(std::size_t{2} << draw(bits)); }

void share(Side& side) {
  const bool writable = draw(2) == 0;
  std::unique_lock lock(world.mutex);
  const std::uint32_t number = ++world.last_number;
  lock.unlock();
  const auto access = zap_access_t(ZAP_ACCESS_READ | (writable ? unsigned{ZAP_ACCESS_WRITE} : 0U));
  if (const AreaPtr area = Area::make(any_size(19), access, number, !writable, draw(3) == 0)) {
    lock.lock();
    world.writable[number] = area;
    lock.unlock();
    side.share(area, writable);
    world.areas.add(area);
  }
}

void step_on(Side& side) {
  const unsigned choice = draw(400);
  if (choice < 100) {
    side.send(any_size(10));
  } else if (choice < 170) {
    share(side);
  } else if (choice < 394) {
    side.transfer();
  } else if (choice < 397) {
    side.close(choice == 394);
  } else if (choice < 399) {
    side.free();
  } else if (world.forks) {
    side.fork_and_let_go();
  }
}

void step() {
  const unsigned choice = draw(400);
  if (choice < 2) {
    listen();
  } else if (choice < 10) {
    connect();
  } else if (choice < 20) {
    world.areas.pick(true);
  } else if (Side* waiting = choice < 40 ? world.undecided.pick(true) : nullptr) {
    answer(*waiting);
  } else if (Side* side = world.sides.pick()) {
    step_on(*side);
  }
}

void step_in_callback(Side& side) {
  if (world.walking.load(std::memory_order_relaxed) && draw(4) != 0) {
    draw(4) != 0 ? step_on(side) : step();
  }
}

// It lets the library's threads keep up, or few connections would live long enough to be used.
void walk(unsigned steps) {
  const Shelter shelter;
  for (unsigned done = 0; done < steps; ++done) {
    step();
    if (Side* side = world.sides.pick(); side != nullptr && side->is_behind()) {
      std::this_thread::sleep_for(2ms);
    }
  }
}

std::size_t connection_descriptors() {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    const std::string kind = read_symlink(entry, gone);
    if (kind.starts_with("socket:") || kind.starts_with("/memfd:") || kind.ends_with("rdma_cm")) {
      ++count;
    }
  }
  return count;
}

void await(const std::function<bool()>& condition, const char* invariant) {
  const auto deadline = std::chrono::steady_clock::now() + 40s;
  while (!condition()) {
    require(std::chrono::steady_clock::now() < deadline, invariant);
    std::this_thread::sleep_for(1ms);
  }
}

// Goes on until each kind of check has been made. On RDMA about one connection in ten lives to
// check a write. The limit counts connections, not time, so that it is the same on a slow host.
void walk_until_data_has_moved() {
  constexpr unsigned kMostConnections = 1000;
  const unsigned first = tally.connections;
  while (tally.reads <= 10 || tally.writes <= 10) {
    const unsigned before = tally.connections;
    require(before - first < kMostConnections, "data moves");
    await([&] { return walk(100), tally.connections > before; }, "connections are made");
  }
}

// A callback may still be adding to any of this.
bool has_cleared_up() {
  while (world.ports.pick(true) || world.areas.pick(true)) {
  }
  while (Side* side = world.undecided.pick(true)) {
    side->reject();
  }
  while (Side* side = world.sides.pick(true)) {
    side->close(true);
    side->free();
  }
  Area::bury_all();
  std::vector<Side*> all;
  for (const std::lock_guard lock(world.mutex); Side & side : world.all_sides) {
    all.push_back(&side);
  }
  return std::ranges::none_of(all, &Side::is_live);
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void run(const std::vector<std::string>& words) {
  const std::set<std::string> options(words.begin() + 3, words.end());
  const auto handlers = signal_handlers();
  const std::size_t descriptors = connection_descriptors();
  world.seed = std::stoul(words[1]);
  world.forks = options.contains("fork");
  require(worked(zap_addr_parse(&world.address, words[0].c_str())), "it has an address");
  world.transport = zap_get(zap_addr_transport(world.address), nullptr);
  Side::after_event = step_in_callback;
  listen();
  starve(options.contains("starve") ? 300 : 0, world.seed);
  const unsigned steps = std::stoul(words[2]);
  std::array<std::jthread, 2> others{std::jthread(walk, steps), std::jthread(walk, steps)};
  walk(steps);
  walk_until_data_has_moved();
  others = {};
  if (options.contains("exit")) {
    walk(100);
    return;
  }
  world.walking = false;
  await([&] { return has_cleared_up() && connection_descriptors() <= descriptors; },
        "2: every connection has a terminal event, and leaves no descriptor");
  require(handlers == signal_handlers(), "7: it installs no signal handler");
}

}  // namespace

unsigned draw(std::size_t below) {
  static std::atomic<unsigned> threads;
  static thread_local std::mt19937 random(world.seed * 100 + ++threads);
  return random() % below;
}

AreaPtr find_area(std::uint32_t number) {
  const std::lock_guard lock(world.mutex);
  return world.writable.at(number).lock();
}

}  // namespace libzap::test

// NOLINTNEXTLINE(bugprone-exception-escape): any failure is to end the test
int main(int argc, char** argv) {
  using namespace libzap::test;
  const Shelter shelter;
  require(argc >= 4, "usage: api-walk ADDRESS SEED STEPS [fork] [exit] [starve]");
  run({argv + 1, argv + argc});
  std::cout << "connections " << tally.connections << ", messages " << tally.messages << ", reads "
            << tally.reads << ", writes " << tally.writes << ", failed operations "
            << tally.failed_operations << ", failed allocations " << failed_allocations() << '\n';
}
