// zap/transport.h in C++ terms, for the plugins that come with libzap.
#pragma once

#include <fmt/core.h>
#include <zap/ext.h>
#include <zap/transport.h>

#include <array>
#include <memory>
#include <string>

#include "support/atomic.hpp"
#include "support/bytes.hpp"
#include "support/chain.hpp"
#include "support/failure.hpp"
#include "support/immovable.hpp"

namespace libzap {

using OpChain = Chain<zap_op, &zap_op::next>;

// A plugin's side of one link. Its functions are those of struct zap_transport, and may throw: a
// Failure refuses the call where that has a status, and otherwise ends the link. The link owns its
// handler. Any thread may call it under the link's lock, and may call admit() without that lock.
class LinkHandler : Immovable {
 public:
  explicit LinkHandler(zap_link_t link) : link_(link) {}
  virtual ~LinkHandler() = default;

  virtual unsigned progress(int fd, unsigned events) = 0;
  virtual void stop() = 0;

  // Only a connection overrides the functions below.
  virtual void answer(bool /*accept*/, Bytes /*data*/) {}
  virtual void admit(zap_op& /*op*/) {}
  virtual unsigned transmit(zap_op* /*ops*/) { return 0; }
  virtual void arm() {}
  virtual void* attach(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }
  virtual zap_view* view(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }
  virtual void close() { zap_tp_end(link_, ZAP_ERR_OK, "this side closed it"); }

  [[nodiscard]] zap_link_t link() const { return link_; }

 private:
  zap_link_t link_;
};

// The handler of a listening link. It survives a lack of memory, because nothing would tell the
// application that its listener had ended.
class ListenerHandler : public LinkHandler {
 public:
  using LinkHandler::LinkHandler;

  unsigned progress(int fd, unsigned events) final;

  // Accepts the peers that are waiting. progress() calls it, and after std::bad_alloc calls it
  // again later, with ZAP_TP_TIMER.
  virtual void take_peers(unsigned events) = 0;
};

// Keeps zap_unmap() from revoking a map's memory, unless it has already done so. A thread holds a
// pin only briefly, as for one copy or system call.
class Pin : Immovable {
 public:
  Pin() = default;
  explicit Pin(zap_map_t map) { take(map); }
  ~Pin() { drop(); }

  bool take(zap_map_t map) {
    drop();
    map_ = zap_tp_pin(map) ? map : nullptr;
    return map_ != nullptr;
  }

  // Checks a peer's access and pins the map that it names, as zap_tp_lookup() does.
  zap_err_t look_up(zap_link_t link, std::uint32_t key, std::uint64_t address, std::uint64_t length,
                    zap_access_t access) {
    drop();
    return zap_tp_lookup(link, key, address, length, access, &map_);
  }

  void drop() {
    if (map_ != nullptr) {
      zap_tp_unpin(std::exchange(map_, nullptr));
    }
  }

  [[nodiscard]] zap_map_t map() const { return map_; }
  explicit operator bool() const { return map_ != nullptr; }

 private:
  zap_map_t map_ = nullptr;
};

// Returns a notice's map_access, given the bits that the peer sent.
constexpr unsigned offered_access(unsigned sent, bool atomics_agreed) {
  return (sent & (unsigned{ZAP_ACCESS_READ} | ZAP_ACCESS_WRITE)) |
         (atomics_agreed ? unsigned{ZAP_TP_ACCESS_ATOMIC} : 0U);
}

void watch(zap_link_t link, int fd, unsigned events);

// Returns the queue depth that the link's group asks for, or `usual` if it asks for none.
inline unsigned queue_depth(zap_link_t link, unsigned usual) {
  const unsigned depth = zap_tp_queue_depth(link);
  return depth != 0 ? depth : usual;
}

void identify(zap_link_t link, const std::string& identity);

// Returns an option from the link's address, else from the environment's `variable`, else "".
// Throws Failure if the address repeats the option, or gives it no value.
std::string option(zap_link_t link, const char* name, const char* variable = nullptr);

void notify(zap_link_t link, zap_event_type_t type, Bytes data);

// Logs without allocating, so that a lack of memory can be logged too.
[[gnu::noinline]] void vlog(zap_log_level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void log(zap_log_level level, fmt::format_string<Args...> format, Args&&... args) {
  vlog(level, format, fmt::make_format_args(args...));
}

// Implements a transport's listen() or connect(). `make` returns a std::unique_ptr to the handler.
template <typename Make>
zap_err_t start_link(void** self, const Make& make) noexcept {
  return attempt([&] { *self = static_cast<LinkHandler*>(make().release()); }, zap_tp_error);
}

// Creates the link for a new peer through zap_tp_incoming(), and logs any failure. `make(link)`
// returns a std::unique_ptr to the handler.
template <typename Make>
void add_incoming_peer(zap_link_t listener, Make make) {
  const auto start = [](zap_link_t link, void* argument, void** self) {
    return start_link(self, [&] { return (*static_cast<Make*>(argument))(link); });
  };
  if (zap_tp_incoming(listener, start, &make) != ZAP_ERR_OK) {
    log(ZAP_LOG_WARN, "cannot take a new peer: {}", zap_last_error());
  }
}

// Returns a table in which every call on a link goes to its LinkHandler. The plugin adds the rest,
// and clears `admit` and `arm` if it has no use for them.
zap_transport handler_table(const char* name, std::size_t max_message, unsigned capabilities);

}  // namespace libzap
