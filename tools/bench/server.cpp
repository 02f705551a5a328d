// The server that zapctl bench --listen runs.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <variant>
#include <zap/cxx/basics.hpp>

#include "cli/buffer.hpp"
#include "cli/main_loop.hpp"
#include "cli/program.hpp"
#include "protocol/automatic_key.hpp"
#include "support/host_memory.hpp"
#include "support/immovable.hpp"
#include "support/units.hpp"
#include "tools/bench/acceptor.hpp"
#include "tools/bench/bench.hpp"

namespace libzap::bench {
namespace {

// Limits the memory that clients may ask for to half of the host's. The MemoryProvider owns it, and
// any I/O thread may reserve or release a part.
class MemoryBudget {
 public:
  class Reservation : Immovable {
   public:
    Reservation(MemoryBudget& budget, std::uint64_t size) : budget_(budget), size_(size) {
      if (budget_.used_.fetch_add(size_) + size_ > budget_.limit_) {
        budget_.used_ -= size_;
        throw Failure(ZAP_ERR_RESOURCE, "its clients would take over {} of the server's memory",
                      format_size(budget_.limit_));
      }
    }
    ~Reservation() { budget_.used_ -= size_; }

   private:
    MemoryBudget& budget_;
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
class ExportedMemory : Immovable {
 public:
  ExportedMemory(const Workload& workload, MemoryBudget& budget, MemoryKind kind)
      : reservation_(budget, workload.pattern_size()) {
    const std::size_t length = workload.pattern_size();
    const Access access = workload.op == Op::kRead ? Access::kRead : Access::kReadWrite;
    if (kind == MemoryKind::kShared) {
      map_ = owner_.emplace<Map>(Map::allocate(length, access)).get();
    } else {
      map_ = owner_.emplace<cli::Buffer>(length, access).map();
    }
    if (workload.op == Op::kRead) {
      fill_with_pattern({reinterpret_cast<unsigned char*>(zap_map_addr(map_)), length});
    }
  }

  [[nodiscard]] zap_map_t map() const { return map_; }
  [[nodiscard]] std::size_t size() const { return zap_map_len(map_); }

 private:
  MemoryBudget::Reservation reservation_;
  std::variant<std::monostate, Map, cli::Buffer> owner_;
  zap_map_t map_ = nullptr;
};

// Gives each client its memory. A client that only reads shares the memory of the previous such
// client, if the sizes match. listen() owns the provider, and I/O threads call it under the
// Acceptor's lock.
class MemoryProvider {
 public:
  explicit MemoryProvider(MemoryKind kind) : kind_(kind) {}

  std::shared_ptr<const ExportedMemory> memory_for(const Workload& workload) {
    std::shared_ptr<const ExportedMemory> memory =
        workload.op == Op::kRead ? last_read_.lock() : nullptr;
    if (!memory || memory->size() != workload.pattern_size()) {
      memory = std::make_shared<ExportedMemory>(workload, budget_, kind_);
    }
    if (workload.op == Op::kRead) {
      last_read_ = memory;
    }
    return memory;
  }

 private:
  const MemoryKind kind_;
  MemoryBudget budget_;
  std::weak_ptr<const ExportedMemory> last_read_;
};

// A session that shares memory with its client, and echoes the client's messages.
class EchoSession : public Session {
 public:
  explicit EchoSession(std::shared_ptr<const ExportedMemory> memory) : memory_(std::move(memory)) {}

  void on_event(zap_ep_t ep, const zap_event& event) override {
    if (event.type == ZAP_EVENT_CONNECTED) {
      cli::check(zap_share(ep, memory_->map(), nullptr, 0));
    } else if (event.type == ZAP_EVENT_RECV_COMPLETE) {
      cli::check(zap_send(ep, event.data, event.data_len));
    }
  }

 private:
  std::shared_ptr<const ExportedMemory> memory_;
};

void echo(zap_rpc_request_t request, const void* data, std::size_t length, void* /*context*/) {
  zap_rpc_reply(request, data, length);
}

// Decides which clients get in, by the same rule as a zapd without an auth section. listen() owns
// it. It does not change after construction, so any I/O thread may use it.
class AccessPolicy {
 public:
  explicit AccessPolicy(bool open) : open_(open) {
    try {
      if (!open) {
        token_ = AccessToken::from(region::provide_automatic_key());
      }
    } catch (const Failure& failure) {
      cli::say(
          "Warning",
          fmt::format("there is no automatic key, so only this user and root, on shm, get in: {}",
                      failure.what()));
    }
  }

  void check(zap_ep_t ep, const AccessToken& presented) const {
    if (!needs_no_token(ep) && !(token_ && token_->matches(presented))) {
      throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{}", kAccessDenied);
    }
  }

  [[nodiscard]] std::uint32_t echo_method(zap_ep_t ep) const {
    if (needs_no_token(ep)) {
      return kEchoMethod;
    }
    return token_ ? token_->echo_method()
                  : throw Failure(ZAP_ERR_REMOTE_PERMISSION, "{}", kAccessDenied);
  }

 private:
  // A certificate can carry any name, so a user's name counts only on shm.
  [[nodiscard]] bool needs_no_token(zap_ep_t ep) const {
    return open_ || (own_users_.contains(zap_ep_peer_identity(ep)) &&
                     std::string_view(zap_ep_local_addr(ep)).starts_with("shm:"));
  }

  const bool open_;
  const std::set<std::string> own_users_ = region::own_users();
  std::optional<AccessToken> token_;
};

}  // namespace

void listen(std::span<const cli::Address> addresses, bool open) {
  // At this level, the library logs why a client's connection failed.
  setenv("ZAP_LOG", "warn", 0);  // NOLINT(concurrency-mt-unsafe): there is one thread so far.
  const bool direct =
      std::ranges::any_of(addresses, [](auto& each) { return each.can(ZAP_CAP_DIRECT); });
  MemoryProvider provider(direct ? MemoryKind::kShared : MemoryKind::kPrivate);
  cli::MainLoop loop;
  const AccessPolicy policy(open);
  Acceptor acceptor(
      [&](zap_ep_t ep, Bytes request) {
        const Workload workload = Workload::decode(request);
        policy.check(ep, workload.token);
        return std::make_unique<EchoSession>(provider.memory_for(workload));
      },
      [&](zap_ep_t ep) { return zap_rpc_method{policy.echo_method(ep), echo, nullptr}; },
      kMaxRpcWindow);
  for (const cli::Address& address : addresses) {
    try {
      acceptor.listen(address);
    } catch (const Error& error) {
      throw cli::cannot_listen(error);
    }
  }
  loop.run();
}

}  // namespace libzap::bench
