#pragma once

#include <zap/transport.h>

#include <array>
#include <optional>
#include <string>

#include "libzap/core/base/error.hpp"
#include "libzap/core/loop/io_thread.hpp"
#include "libzap/core/memory/grants.hpp"
#include "libzap/core/memory/item.hpp"
#include "support/quick_mutex.hpp"
#include "support/shared_memory.hpp"

struct zap_link {};

namespace libzap {

// A plugin's listener or connection, with what it has been given and what it has reported.
// It runs no callback, so any thread may drive it. Every call needs its lock, unless it says not.
class Link : public zap_link, Immovable {
 public:
  // The first one sticks.
  struct Ending {
    zap_err_t status = ZAP_ERR_OK;
    std::string cause;
    ItemPtr rejection;  // the REJECTED event, if that is how it ended
  };

  Link(Endpoint& endpoint, const zap_transport& plugin) : endpoint_(endpoint), plugin_(plugin) {}
  ~Link();

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

  // These need no lock. `begin(link, &self)` is one of the plugin's ways to start a link.
  template <typename Begin>
  void start(const Begin& begin) {
    throw_if_failed(begin(this, &self_));
  }
  void admit(Item& op);
  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] bool must_arm() const { return plugin_.arm != nullptr; }

  // Puts its descriptors in a thread's loop, or takes them out.
  void attach(IoThread& thread);
  void detach();

  // Calls into the plugin. Once the link has ended, none gets there.
  void answer(bool accept, Bytes data);
  void transmit(ItemChain ops);
  bool progress(int fd, unsigned events);  // whether the endpoint now has to run
  void arm();
  Mapping map_directly(const Map& remote);
  void close();
  void stop();
  void ring_timer(Time now);

  // The plugin's calls, which zap/transport.h describes.
  void watch(int fd, unsigned events);
  void set_timer(Time when) { timer_ = when; }
  void* buffer(std::size_t length);
  void notify(const zap_notice& notice);
  void complete(Item& op, zap_err_t status);
  [[gnu::noinline]] void end(zap_err_t status, const char* cause) noexcept;
  Grants& grants() { return grants_; }

  // For a request that was refused. It ends the link if no sound peer could have made it.
  [[gnu::noinline]] void judge_refused(std::uint32_t key, std::uint64_t address,
                                       std::uint64_t length) noexcept;

  // Ends it with a cause that is put together, which can fail for want of memory.
  template <typename Describe>
  [[gnu::noinline]] void end_with(zap_err_t status, const Describe& describe) noexcept {
    attempt([&] { end(status, describe().c_str()); }, set_error);
    end(status, zap_err_str(status));
  }

  // For the callback, in order. Once stopped, it includes the operations that were flushed.
  ItemChain take_events() { return std::move(events_); }

  [[nodiscard]] bool needs_run() const { return !events_.empty() || buffered_input_ || ended_; }
  [[nodiscard]] bool wants_turn() const { return wants_turn_; }
  [[nodiscard]] bool has_events() const { return !events_.empty(); }
  [[nodiscard]] bool ended() const { return ended_; }
  Ending& ending() { return ending_; }
  [[nodiscard]] bool closing() const { return closing_; }
  [[nodiscard]] bool has_buffered_input() const { return buffered_input_ && !ended_; }
  [[nodiscard]] Time timer() const { return timer_; }
  [[nodiscard]] bool lingering() const { return lingering_; }
  [[nodiscard]] std::uint64_t advances() const { return completed_ + advances_; }
  [[nodiscard]] std::uint64_t outstanding() const { return submitted_ - completed_; }
  [[nodiscard]] std::uint64_t signs_of_life() const { return signs_of_life_; }

 private:
  void note(unsigned outcome);

  Endpoint& endpoint_;
  const zap_transport& plugin_;
  void* self_ = nullptr;
  QuickMutex mutex_;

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
  bool lingering_ = false;
  bool buffered_input_ = false;
  bool wants_turn_ = false;
  bool closing_ = false;
  bool ended_ = false;
  bool stopped_ = false;
  Ending ending_;
};

}  // namespace libzap
