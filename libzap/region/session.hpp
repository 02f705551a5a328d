#pragma once

#include <map>

#include "libzap/rpc/connection.hpp"
#include "protocol/key.hpp"
#include "support/owned.hpp"

namespace libzap::region {

// A failure of the connection, which a new one might not have.
class Lost : public Failure {
 public:
  using Failure::Failure;
};

// What a connection tells of an operation that was submitted with this as its context.
class Completion {
 public:
  virtual void on_event(const zap_event& event) noexcept = 0;

 protected:
  ~Completion() = default;
};

class Publication;

// One connection to a daemon. It keeps itself until it has ended. Its calls block.
class Session : Immovable {
 public:
  // The settings' timeout for a handshake is also that of its calls.
  static std::shared_ptr<Session> dial(const Address& address, Group* group,
                                       const Settings& settings);
  Session(const Address& address, std::chrono::milliseconds timeout)
      : address_(address.text), timeout_(timeout) {}
  ~Session() { zap_rpc_free(connection_); }

  // With a key, each side proves that it has it. Without one, the daemon may ask for the automatic
  // key, and lets the client in as a stranger if that is missing or is another's.
  void log_in(Hello hello, const std::optional<Key>& key,
              const std::function<std::optional<Key>()>& automatic_key);

  // As a callback, whenever a region that it has opened may be in new memory: at the daemon's
  // notice of a move, and at the end.
  void when_changed(std::function<void()> then);

  // A slow one waits for as long as the daemon answers pings. A refusal is a plain Failure.
  enum class Pace : std::uint8_t { kQuick, kSlow };
  // A quick one has `extra` on top of the timeout.
  std::string call(Method method, std::string_view request, Pace pace = Pace::kQuick,
                   std::chrono::milliseconds extra = {});

  // These two do not block. tell() says whether `answered` is to come, as a callback.
  using CallHandle = Owned<zap_rpc_future, zap_rpc_call_free>;
  bool tell(Method method, std::string_view request, std::function<void()> answered = {});
  CallHandle offer(Map& desk, Map& buffer, const PublishRequest& terms);
  std::string await(const CallHandle& call);  // as a slow one

  // As a callback; false if it has ended already. A publication that goes first must forget it.
  bool when_ended(const Publication& owner, std::function<void()> then);
  void forget(const Publication& owner);

  std::pair<Record, MapReference> open(const Target& target, unsigned access);

  [[nodiscard]] Endpoint& endpoint() const { return connection_->endpoint(); }
  [[nodiscard]] bool is_up() const { return endpoint().state() == ZAP_EP_CONNECTED; }

  [[nodiscard]] bool is_direct() const { return direct_; }

  // Where a read can land whose only purpose is to follow a write. Null if none is needed.
  [[nodiscard]] Map* sink() const { return sink_ ? &sink_->map() : nullptr; }

  void abort() const { zap_abort(&endpoint()); }
  void await_end() const { connection_->await_end(kNever); }

  // Aborts it, and says why it ended.
  Lost end();

 private:
  static void on_event(zap_ep_t ep, zap_event_t event);
  void on_share(const zap_event& event);
  static void on_moved(zap_rpc_request_t request, const void* data, std::size_t length,
                       void* session);
  void on_change() noexcept;
  void on_end() noexcept;
  zap_err_t submit(zap_rpc_call_t& call, Method method, std::string_view request,
                   std::chrono::milliseconds timeout) const;
  CallHandle start(Method method, std::string_view request, std::chrono::milliseconds timeout);
  std::string finish(const CallHandle& call);

  const std::string address_;
  const std::chrono::milliseconds timeout_;
  rpc::Connection* connection_ = nullptr;
  bool direct_ = false;
  std::unique_ptr<MappedBuffer> sink_;
  std::shared_ptr<Session> self_;

  std::mutex mutex_;
  std::uint64_t last_ticket_ = 0;
  std::map<std::uint64_t, MapReference> awaited_;  // by ticket
  std::optional<Lost> cause_;                      // the first
  std::map<const Publication*, std::function<void()>> after_end_;
  std::function<void()> after_change_;
  bool ended_ = false;
};

}  // namespace libzap::region
