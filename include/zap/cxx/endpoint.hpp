// Connections and listeners, whose events are futures. Include <zap/zap.hpp>.
#pragma once

#include <cerrno>
#include <cstring>
#include <map>
#include <vector>
#include <zap/cxx/inbox.hpp>

namespace libzap::inline v1 {

// A message from the peer, with the remote map if the peer shared one.
struct Message {
  std::vector<std::byte> data;
  std::optional<RemoteMap> map;
};

namespace detail {

using AddressHandle = Handle<zap_addr_t, zap_addr_free>;
using EpHandle = Handle<zap_ep_t, zap_free>;

inline AddressHandle parse(const std::string& text) {
  zap_addr_t address = nullptr;
  check(zap_addr_parse(&address, text.c_str()));
  return AddressHandle(address);
}

inline EpHandle new_ep(zap_group_t group, const AddressHandle& address, zap_cb_fn_t callback) {
  zap_t transport = zap_get(zap_addr_transport(address.get()), nullptr);
  if (transport == nullptr) {
    check(errno == ENOENT ? ZAP_ERR_PARAMETER : ZAP_ERR_TRANSPORT);
  }
  zap_ep_t ep = nullptr;
  check(zap_group_new_ep(&ep, group, transport, callback));
  return EpHandle(ep);
}

// The state that a connection's callback uses. It keeps itself alive until the terminal event.
struct Line {
  // The connection is dropped if more than this many bytes are waiting for receive().
  static constexpr std::size_t kMostUnread = std::size_t{256} << 20;

  explicit Line(zap_group_t its_group)
      : group(its_group),
        inbox(std::make_shared<Inbox<Message>>(group, kMostUnread)),
        opened(make_pooled<State<void>>(group)) {}

  template <typename T>
  static void complete(const zap_event& event) {
    const auto state = std::move(static_cast<Pending<T>*>(event.context)->self);
    state->settle([&]() -> T {
      check(event.status);
      if constexpr (!std::is_void_v<T>) {
        return *reinterpret_cast<const T*>(event.data);
      }
    });
  }

  void arrive(const zap_event& event) {
    Message message;
    if (event.map != nullptr) {
      message.map.emplace(event.map);
    }
    const auto bytes = std::as_bytes(std::span(event.data, event.data_len));
    message.data.assign(bytes.begin(), bytes.end());
    if (!inbox->put(std::move(message), bytes.size() + 2 * sizeof(Message))) {
      throw Error(ZAP_ERR_FLUSH, "over 256 MiB of messages arrived that were not received");
    }
  }

  void end(const zap_event& event) {
    const auto last = std::move(self);
    const zap_err_t status = event.status == ZAP_ERR_OK ? ZAP_ERR_NOT_CONNECTED : event.status;
    std::string cause = zap_last_error();
    if (event.data_len > 0) {
      cause += ": " + std::string(event.data, event.data + event.data_len);
    }
    inbox->close(status, cause);
    if (const auto waiting = std::move(opened)) {
      waiting->settle([&] { throw Error(status, cause); });
    }
  }

  static void callback(zap_ep_t ep, zap_event_t event) noexcept {
    Line& line = *static_cast<Line*>(zap_get_ucontext(ep));
    const zap_event_type_t type = event->type;
    if (type == ZAP_EVENT_CONNECTED) {
      std::exchange(line.opened, nullptr)->settle([] {});
    } else if (type == ZAP_EVENT_DISCONNECTED || type == ZAP_EVENT_CONNECT_ERROR ||
               type == ZAP_EVENT_REJECTED) {
      line.end(*event);
    } else if (type == ZAP_EVENT_ATOMIC_COMPLETE) {
      complete<std::uint64_t>(*event);
    } else if (type != ZAP_EVENT_RECV_COMPLETE && type != ZAP_EVENT_RENDEZVOUS) {
      complete<void>(*event);
    } else {
      try {
        line.arrive(*event);
      } catch (const std::exception& error) {
        zap_abort(ep);
        line.inbox->close(ZAP_ERR_FLUSH, error.what());
      }
    }
  }

  zap_group_t group;
  std::shared_ptr<Inbox<Message>> inbox;
  std::shared_ptr<State<void>> opened;
  std::shared_ptr<Line> self;
};

inline void close_and_free(zap_ep_t ep) {
  zap_close(ep);
  zap_free(ep);
}

}  // namespace detail

// A connection. The destructor sends what is queued, as zap_close(3) does. An operation that is
// refused throws at once. An operation that fails later throws from its future.
class Endpoint {
 public:
  static Future<Endpoint> connect(const std::string& address, GroupRef group = {}) {
    const auto parsed = detail::parse(address);
    return open(group.get(), detail::new_ep(group.get(), parsed, detail::Line::callback),
                [&](zap_ep_t ep) { return zap_connect_addr(ep, parsed.get(), nullptr, 0); });
  }

  // Sends a copy of `message`.
  Future<void> send(std::span<const std::byte> message) {
    return submit<void>([&](void* context) {
      return zap_send2(get(), const_cast<std::byte*>(message.data()), message.size(), context);
    });
  }

  void share(const Map& map, std::span<const std::byte> message = {}) const {
    detail::check(
        zap_share(get(), map.get(), reinterpret_cast<const char*>(message.data()), message.size()));
  }

  // Gets the next message or shared map. Once the connection has ended and none is left, the future
  // throws the cause.
  Future<Message> receive() { return line_->inbox->take(); }

  // For read() and write(), `part` must lie in `local`.
  Future<void> read(const RemoteMap& from, std::size_t offset, const Map& local,
                    std::span<std::byte> part) {
    return submit<void>([&](void* context) {
      return zap_read(get(), from.get(), at(from, offset), local.get(),
                      reinterpret_cast<char*>(part.data()), part.size(), context);
    });
  }

  Future<void> write(const RemoteMap& to, std::size_t offset, const Map& local,
                     std::span<const std::byte> part) {
    return submit<void>([&](void* context) {
      return zap_write(get(), local.get(), const_cast<std::byte*>(part.data()), to.get(),
                       at(to, offset), part.size(), context);
    });
  }

  // The futures of both atomic operations give the word's previous value.
  Future<std::uint64_t> fetch_add(const RemoteMap& map, std::size_t offset, std::uint64_t addend) {
    return submit<std::uint64_t>([&](void* context) {
      return zap_fetch_add(get(), map.get(), at(map, offset), addend, context);
    });
  }

  Future<std::uint64_t> compare_swap(const RemoteMap& map, std::size_t offset,
                                     std::uint64_t expected, std::uint64_t desired) {
    return submit<std::uint64_t>([&](void* context) {
      return zap_compare_swap(get(), map.get(), at(map, offset), expected, desired, context);
    });
  }

  [[nodiscard]] std::string peer_address() const { return zap_ep_peer_addr(get()); }
  [[nodiscard]] std::string peer_identity() const { return zap_ep_peer_identity(get()); }

  // Returns the C handle, for queries only. This class owns the endpoint's context, and the
  // contexts of its operations.
  [[nodiscard]] zap_ep_t get() const noexcept { return handle_.get(); }

 private:
  friend class Listener;

  Endpoint(zap_group_t group, detail::EpHandle ep)
      : line_(std::make_shared<detail::Line>(group)), handle_(ep.release()) {}

  template <typename Start>
  static Future<Endpoint> open(zap_group_t group, detail::EpHandle ep, const Start& start) {
    Endpoint endpoint(group, std::move(ep));
    detail::Line& line = *(endpoint.line_->self = endpoint.line_);
    Future<void> opened(line.opened);
    zap_set_ucontext(endpoint.get(), &line);
    if (const zap_err_t status = start(endpoint.get()); status != ZAP_ERR_OK) {
      line.self.reset();
      detail::check(status);
    }
    return opened.then([endpoint = std::move(endpoint)](Future<void> outcome) mutable {
      outcome.get();
      return std::move(endpoint);
    });
  }

  static char* at(const RemoteMap& map, std::size_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the peer's address, which may be out of range
    return reinterpret_cast<char*>(reinterpret_cast<std::uintptr_t>(zap_map_addr(map.get())) +
                                   offset);
  }

  template <typename T, typename Submit>
  Future<T> submit(const Submit& call) {
    auto state = detail::make_pooled<detail::Pending<T>>(line_->group);
    state->self = state;
    if (const zap_err_t status = call(state.get()); status != ZAP_ERR_OK) {
      state->self.reset();
      detail::check(status);
    }
    return Future<T>(std::move(state));
  }

  std::shared_ptr<detail::Line> line_;
  detail::Handle<zap_ep_t, detail::close_and_free> handle_;
};

// A listener that accepts every peer. Up to 1024 connections wait for accept(); more are dropped.
class Listener {
 public:
  explicit Listener(const std::string& address, GroupRef group = {})
      : registration_(new Registration(group.get())) {
    const auto parsed = detail::parse(address);
    handle_ = detail::new_ep(group.get(), parsed, on_request);
    zap_set_ucontext(get(), registration_->key);
    detail::check(zap_listen_addr(get(), parsed.get()));
  }

  Future<Endpoint> accept() { return registration_->arrivals->take(); }

  [[nodiscard]] std::string address() const { return zap_ep_local_addr(get()); }
  [[nodiscard]] zap_ep_t get() const noexcept { return handle_.get(); }

 private:
  using Arrivals = detail::Inbox<Endpoint>;

  // A request can reach the callback while its listener is being destroyed. The endpoint's context
  // is therefore only a key into this registry, and no key is used twice.
  struct Registry {
    static Registry& one() {
      static auto* const registry = new Registry();  // callbacks outlive exit()
      return *registry;
    }

    std::mutex mutex;
    std::uintptr_t last_key = 0;
    std::map<void*, std::pair<zap_group_t, std::shared_ptr<Arrivals>>> open;
  };

  struct Registration {
    explicit Registration(zap_group_t group) : arrivals(std::make_shared<Arrivals>(group, 1024)) {
      const std::lock_guard lock(Registry::one().mutex);
      key =
          reinterpret_cast<void*>(++Registry::one().last_key);  // NOLINT(performance-no-int-to-ptr)
      Registry::one().open[key] = {group, arrivals};
    }
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration() {
      arrivals->close(ZAP_ERR_NOT_CONNECTED, "the listener has closed");
      const std::lock_guard lock(Registry::one().mutex);
      Registry::one().open.erase(key);
    }

    std::shared_ptr<Arrivals> arrivals;
    void* key;
  };

  static void on_request(zap_ep_t ep, zap_event_t /*event*/) noexcept {
    detail::EpHandle peer(ep);  // freeing an unanswered request refuses the peer
    try {
      std::unique_lock lock(Registry::one().mutex);
      const auto entry = Registry::one().open.at(zap_get_ucontext(ep));
      lock.unlock();
      const auto accept = [](zap_ep_t each) {
        return zap_accept(each, detail::Line::callback, nullptr, 0);
      };
      Endpoint::open(entry.first, std::move(peer), accept)
          .then([arrivals = entry.second](Future<Endpoint> opened) {
            arrivals->put(opened.get(), 1);
          });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the peer sees it fail.
    }
  }

  std::unique_ptr<Registration> registration_;
  detail::EpHandle handle_;
};

}  // namespace libzap::inline v1
