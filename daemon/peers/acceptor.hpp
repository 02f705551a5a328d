#pragma once

#include <atomic>
#include <list>

#include "daemon/config/config.hpp"
#include "daemon/peers/call.hpp"

namespace libzap::daemon {

// The I/O threads, and all of the server's code that runs on them. The library serves reads, writes
// and atomics there by itself. Whatever needs a decision is passed to the main thread.
class Acceptor : Immovable {
 public:
  // Hears of the peers on the main thread. For each, the arrival comes first and the end last.
  class Observer {
   public:
    virtual void on_arrival(const PeerPtr& peer) = 0;  // a plain peer awaits accept() or reject()
    virtual void on_connected(const PeerPtr& peer) = 0;
    virtual void on_call(const CallPtr& call) = 0;
    virtual void on_end(const PeerPtr& peer) = 0;

   protected:
    ~Observer() = default;
  };

  // These three throw Error. A client may call only `methods`, and kPing.
  static Group make_group(const Config::Io& io);
  Acceptor(cli::MainLoop& loop, Observer& observer, const Config::Io& io,
           const std::vector<region::Method>& methods);
  std::pair<cli::EndpointHandle, ListenerInfo*> listen(const cli::Address& address);

  void accept(const PeerPtr& peer);
  void reject(const PeerPtr& peer, const std::string& reason);

  // Ends every connection. The host has heard of them all once connections() is 0.
  void close() { group_.reset(); }
  void reopen(const Config::Io& io) { group_ = make_group(io); }

  void set_limit(std::uint64_t connections) { limit_ = connections; }
  [[nodiscard]] std::uint64_t limit() const { return limit_; }
  [[nodiscard]] std::uint64_t connections() const { return connections_; }
  [[nodiscard]] std::uint64_t rejections() const { return rejections_; }

 private:
  static void on_request(zap_ep_t ep, zap_event_t event) noexcept;
  static void on_event(zap_ep_t ep, zap_event_t event) noexcept;
  static void on_call(zap_rpc_request_t request, const void* data, std::size_t length,
                      void* method) noexcept;
  void receive(const ListenerInfo& listener_info, zap_event& request);
  void turn_away(zap_ep_t ep, const char* reason);
  void post_end(Peer& peer);

  cli::MainLoop& loop_;
  Observer& observer_;
  std::vector<zap_rpc_method> methods_;
  std::list<ListenerInfo> listener_infos_;
  std::atomic<std::uint64_t> limit_ = 0;
  std::atomic<std::uint64_t> connections_ = 0;
  std::atomic<std::uint64_t> rejections_ = 0;
  std::optional<Group> group_;
};

}  // namespace libzap::daemon
