#pragma once

#include <zap/transport.h>

#include <array>
#include <functional>
#include <string>

#include "libzap/core/base/error.hpp"
#include "libzap/core/loop/io_thread.hpp"
#include "libzap/core/memory/grants.hpp"
#include "libzap/core/memory/item.hpp"
#include "libzap/core/memory/view.hpp"
#include "libzap/core/plugin/addressing.hpp"
#include "support/quick_mutex.hpp"
#include "support/shared_memory.hpp"

struct zap_link {};

namespace libzap {

// A plugin's listener or connection, with what it has been given and what it has reported.
// A link runs no callback, so any thread may drive it. The caller must hold the link's lock,
// except where a comment says otherwise.
class Link : public zap_link, Immovable {
 public:
  // Has the plugin start the link of an arriving peer, and store its own object in `self`.
  using StartPeer = std::function<zap_err_t(zap_link_t link, void** self)>;
  using OnPeer = std::function<void(const StartPeer&)>;

  // Why the link ended. Only the first cause is kept.
  struct Ending {
    zap_err_t status = ZAP_ERR_OK;
    std::string cause;
    ItemPtr rejection;  // the REJECTED event, if that is how it ended
  };

  Link(const zap_transport& plugin, const Settings& settings, Addressing& addressing)
      : plugin_(plugin), settings_(settings), addressing_(addressing) {}
  ~Link();

  // A thread that polls uses try_lock(), which gives way to the threads that wait in lock().
  void lock() {
    if (!mutex_.try_lock()) [[unlikely]] {
      ++waiters_;
      mutex_.lock();
      --waiters_;
    }
  }
  bool try_lock() { return waiters_.load(std::memory_order_relaxed) == 0 && mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }

  // A link is started by one of these three, which need no lock. If the endpoint's address is a
  // path, that is used in place of `place`.
  void listen(const SocketAddress& place, OnPeer on_peer);
  void connect(const SocketAddress& place, Bytes data);
  void start_peer(const StartPeer& start) { throw_if_failed(start(this, &self_)); }

  // These four need no lock either.
  void admit(Item& op);
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Addressing& addressing() const { return addressing_; }
  [[nodiscard]] bool must_arm() const { return plugin_.arm != nullptr; }

  // attach() puts the link's descriptors in the loop of the calling thread, which then reports
  // them to `runnable`. detach() takes them out.
  void attach(IoThread& thread, Runnable& runnable);
  void detach();
  [[nodiscard]] bool is_attached() const { return thread_ != nullptr; }

  // Calls into the plugin. They do nothing once the link has ended.
  void answer(bool accept, Bytes data);
  void transmit(ItemChain ops);
  bool progress(int fd, unsigned events);  // returns whether a turn is now needed
  void arm();
  Mapping map_directly(const Map& remote);
  Mapping map_privately(const Map& remote);
  void find_view(const Map& remote, ViewReference& reference);
  void close();
  void stop();
  void ring_timer(Time now);

  // The plugin's calls, which zap/transport.h describes.
  void watch(int fd, unsigned events);
  void set_timer(Time when) { timer_ = when; }
  void on_peer(const StartPeer& start) const { on_peer_(start); }
  void* buffer(std::size_t length);
  void notify(const zap_notice& notice);
  void complete(Item& op, zap_err_t status);
  [[gnu::noinline]] void end(zap_err_t status, const char* cause) noexcept;
  Grants& grants() { return grants_; }

  // Ends the link if no sound peer could have made the request.
  [[gnu::noinline]] void on_refused_request(std::uint32_t key, std::uint64_t address,
                                            std::uint64_t length) noexcept;

  // Ends the link with the cause that `describe` returns, or with a plain one if memory is short.
  template <typename Describe>
  [[gnu::noinline]] void end_with(zap_err_t status, const Describe& describe) noexcept {
    attempt([&] { end(status, describe().c_str()); }, set_error);
    end(status, zap_err_str(status));
  }

  // The events for the callback, in order. After stop(), they include the flushed operations.
  ItemChain take_events() { return std::move(events_); }
  [[nodiscard]] Item* next_event() const { return events_.front(); }
  ItemPtr take_next_event() { return ItemPtr(events_.pop()); }

  [[nodiscard]] bool needs_run() const { return !events_.empty() || buffered_input_ || ended_; }
  [[nodiscard]] bool wants_turn() const { return wants_turn_; }
  bool take_bulk() { return std::exchange(moved_bulk_, false); }
  [[nodiscard]] bool has_events() const { return !events_.empty(); }
  [[nodiscard]] bool ended() const { return ended_; }
  Ending& ending() { return ending_; }
  [[nodiscard]] bool closing() const { return closing_; }
  [[nodiscard]] bool has_buffered_input() const { return buffered_input_ && !ended_; }
  [[nodiscard]] Time timer() const { return timer_; }
  [[nodiscard]] bool lingering() const { return lingering_; }
  [[nodiscard]] std::uint64_t advances() const { return completed_ + advances_; }
  [[nodiscard]] std::uint64_t completed() const { return completed_; }
  [[nodiscard]] std::uint64_t outstanding() const { return submitted_ - completed_; }
  [[nodiscard]] std::uint64_t signs_of_life() const { return signs_of_life_; }

 private:
  zap_view* view_of(const Map& remote);
  void note(unsigned outcome);

  const zap_transport& plugin_;
  const Settings& settings_;
  Addressing& addressing_;
  OnPeer on_peer_;
  void* self_ = nullptr;
  QuickMutex mutex_;
  std::atomic<unsigned> waiters_ = 0;

  IoThread* thread_ = nullptr;
  std::array<Watch, 3> watches_;
  Time timer_ = kNever;

  ItemChain pending_;  // in the order of submission
  ItemChain events_;
  ItemPtr next_notice_;  // what buffer() handed out
  Grants grants_;

  std::uint64_t submitted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t signs_of_life_ = 0;
  std::uint64_t advances_ = 0;
  zap_err_t batch_status_ = ZAP_ERR_OK;  // the first failure in the batch that is completing
  bool lingering_ = false;
  bool buffered_input_ = false;
  bool wants_turn_ = false;
  bool moved_bulk_ = false;
  bool closing_ = false;
  bool ended_ = false;
  bool stopped_ = false;
  Ending ending_;
};

}  // namespace libzap
