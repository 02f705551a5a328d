// zapctl bench --listen

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <optional>
#include <set>
#include <variant>
#include <zap/cxx/basics.hpp>

#include "cli/buffer.hpp"
#include "cli/main_loop.hpp"
#include "cli/program.hpp"
#include "protocol/automatic_key.hpp"
#include "support/host_memory.hpp"
#include "support/units.hpp"
#include "tools/bench/bench.hpp"
#include "tools/bench/reception.hpp"

namespace libzap::bench {
namespace {

// The memory that clients may ask for: half of the host's.
class Budget {
 public:
  class Share : Immovable {
   public:
    Share(Budget& budget, std::uint64_t size) : budget_(budget), size_(size) {
      if (budget_.used_.fetch_add(size_) + size_ > budget_.limit_) {
        budget_.used_ -= size_;
        throw Failure(ZAP_ERR_RESOURCE, "its clients would take over {} of the server's memory",
                      format_size(budget_.limit_));
      }
    }
    ~Share() { budget_.used_ -= size_; }

   private:
    Budget& budget_;
    std::uint64_t size_;
  };

 private:
  const std::uint64_t limit_ = total_memory() / 2;
  std::atomic<std::uint64_t> used_ = 0;
};

// Shared memory comes from zap_alloc(). It allows direct copies, but costs a descriptor.
enum class MemoryKind : std::uint8_t { kPrivate, kShared };

// The memory that the server shares with a client. The sessions that use it own it together, and
// their I/O threads share its map.
class Store : Immovable {
 public:
  Store(const Work& work, Budget& budget, MemoryKind kind) : share_(budget, work.pattern_size()) {
    const std::size_t length = work.pattern_size();
    const Access access = work.op == Op::kRead ? Access::kRead : Access::kReadWrite;
    if (kind == MemoryKind::kShared) {
      map_ = owner_.emplace<Map>(Map::allocate(length, access)).get();
    } else {
      map_ = owner_.emplace<cli::Buffer>(length, access).map();
    }
    if (work.op == Op::kRead) {
      fill_with_pattern({reinterpret_cast<unsigned char*>(zap_map_addr(map_)), length});
    }
  }

  [[nodiscard]] zap_map_t map() const { return map_; }
  [[nodiscard]] std::size_t size() const { return zap_map_len(map_); }

 private:
  Budget::Share share_;
  std::variant<std::monostate, Map, cli::Buffer> owner_;
  zap_map_t map_ = nullptr;
};

// Clients that only read, as much as the last one did, share their memory. Any other has its own.
class Stores {
 public:
  explicit Stores(MemoryKind kind) : kind_(kind) {}

  std::shared_ptr<const Store> store_for(const Work& work) {
    std::shared_ptr<const Store> store = work.op == Op::kRead ? last_read_.lock() : nullptr;
    if (!store || store->size() != work.pattern_size()) {
      store = std::make_shared<Store>(work, budget_, kind_);
    }
    if (work.op == Op::kRead) {
      last_read_ = store;
    }
    return store;
  }

 private:
  const MemoryKind kind_;
  Budget budget_;
  std::weak_ptr<const Store> last_read_;
};

// Gives a client memory, and echoes its messages.
class Target : public Service {
 public:
  explicit Target(std::shared_ptr<const Store> store) : store_(std::move(store)) {}

  void on_event(zap_ep_t ep, const zap_event& event) override {
    if (event.type == ZAP_EVENT_CONNECTED) {
      cli::check(zap_share(ep, store_->map(), nullptr, 0));
    } else if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      cli::check(zap_send(ep, event.data, event.data_len));
    }
  }

 private:
  std::shared_ptr<const Store> store_;
};

void echo(zap_rpc_request_t request, const void* data, std::size_t length, void* /*context*/) {
  zap_rpc_reply(request, data, length);
}

// The rule of a zapd without an auth section.
class Admission {
 public:
  explicit Admission(bool open) : open_(open) {
    try {
      if (!open) {
        ticket_ = Ticket::from(region::provide_automatic_key());
      }
    } catch (const Failure& failure) {
      cli::say(
          "Warning",
          fmt::format("there is no automatic key, so only this user and root, on shm, get in: {}",
                      failure.what()));
    }
  }

  void check(zap_ep_t ep, const Ticket& shown) const {
    if (!needs_no_ticket(ep) && !(ticket_ && ticket_->matches(shown))) {
      throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{}", kDenial);
    }
  }

  [[nodiscard]] std::uint32_t echo_method(zap_ep_t ep) const {
    if (needs_no_ticket(ep)) {
      return kEchoMethod;
    }
    return ticket_ ? ticket_->echo_method()
                   : throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{}", kDenial);
  }

 private:
  // A certificate can have any name, so a user's counts only on shm.
  [[nodiscard]] bool needs_no_ticket(zap_ep_t ep) const {
    return open_ || (own_users_.contains(zap_ep_peer_identity(ep)) &&
                     std::string_view(zap_ep_local_addr(ep)).starts_with("shm:"));
  }

  const bool open_;
  const std::set<std::string> own_users_ = region::own_users();
  std::optional<Ticket> ticket_;
};

}  // namespace

void listen(std::span<const cli::Address> addresses, bool open) {
  // The library then says why a client's connection failed.
  setenv("ZAP_LOG", "warn", 0);  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  const bool direct =
      std::ranges::any_of(addresses, [](auto& each) { return each.can(ZAP_CAP_DIRECT); });
  Stores stores(direct ? MemoryKind::kShared : MemoryKind::kPrivate);
  cli::MainLoop loop;
  const Admission admission(open);
  Reception reception(
      [&](zap_ep_t ep, Bytes request) {
        const Work work = Work::decode(request);
        admission.check(ep, work.ticket);
        return std::make_unique<Target>(stores.store_for(work));
      },
      [&](zap_ep_t ep) { return zap_rpc_method{admission.echo_method(ep), echo, nullptr}; },
      kWidestRpcWindow);
  for (const cli::Address& address : addresses) {
    try {
      reception.listen(address);
    } catch (const Error& error) {
      throw cli::cannot_listen(error);
    }
  }
  loop.run();
}

}  // namespace libzap::bench
