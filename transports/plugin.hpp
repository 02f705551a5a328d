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
// Failure refuses the call where that has a status, and otherwise ends the link.
class LinkHandler : Immovable {
 public:
  explicit LinkHandler(zap_link_t link) : link_(link) {}
  virtual ~LinkHandler() = default;

  virtual unsigned progress(int fd, unsigned events) = 0;
  virtual void stop() = 0;

  // A listener has no use for these.
  virtual void answer(bool /*accept*/, Bytes /*data*/) {}
  virtual void admit(zap_op& /*op*/) {}
  virtual unsigned transmit(zap_op* /*ops*/) { return 0; }
  virtual void arm() {}
  virtual void* attach(std::uint64_t /*key*/, std::uint64_t /*length*/) { return nullptr; }
  virtual void close() { zap_tp_end(link_, ZAP_ERR_OK, "this side closed it"); }

  [[nodiscard]] zap_link_t link() const { return link_; }

 private:
  zap_link_t link_;
};

// Nothing tells an application that its listener has ended, so a lack of memory must not end one.
class ListenerHandler : public LinkHandler {
 public:
  using LinkHandler::LinkHandler;

  unsigned progress(int fd, unsigned events) final;

  // In place of progress(). After std::bad_alloc it is called again, with ZAP_TP_TIMER.
  virtual void take_peers(unsigned events) = 0;
};

// Keeps a map's memory from being revoked, if it has not been yet.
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

  // As zap_tp_lookup().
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

// A notice's map_access, from the bits that the peer sent.
constexpr unsigned offered_access(unsigned sent, bool atomics_agreed) {
  return (sent & (unsigned{ZAP_ACCESS_READ} | ZAP_ACCESS_WRITE)) |
         (atomics_agreed ? unsigned{ZAP_TP_ACCESS_ATOMIC} : 0U);
}

void watch(zap_link_t link, int fd, unsigned events);

// What the link's group asks for, else `usual`.
inline unsigned queue_depth(zap_link_t link, unsigned usual) {
  const unsigned depth = zap_tp_queue_depth(link);
  return depth != 0 ? depth : usual;
}

void identify(zap_link_t link, const std::string& identity);

// An option that may be given once: from the link's address, else from `variable`, else "".
std::string option(zap_link_t link, const char* name, const char* variable = nullptr);

void notify(zap_link_t link, zap_event_type_t type, Bytes data);

// Logs without allocating, so that a lack of memory can be logged too.
[[gnu::noinline]] void vlog(zap_log_level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void log(zap_log_level level, fmt::format_string<Args...> format, Args&&... args) {
  vlog(level, format, fmt::make_format_args(args...));
}

// The body of listen() or connect(). `make` returns a std::unique_ptr to the handler.
template <typename Make>
zap_err_t start_link(void** self, const Make& make) noexcept {
  return attempt([&] { *self = static_cast<LinkHandler*>(make().release()); }, zap_tp_error);
}

// As zap_tp_incoming(), with `make(link)` as above. A failure is logged.
template <typename Make>
void add_incoming_peer(zap_link_t listener, Make make) {
  const auto start = [](zap_link_t link, void* argument, void** self) {
    return start_link(self, [&] { return (*static_cast<Make*>(argument))(link); });
  };
  if (zap_tp_incoming(listener, start, &make) != ZAP_ERR_OK) {
    log(ZAP_LOG_WARN, "cannot take a new peer: {}", zap_last_error());
  }
}

// A table in which every call on a link goes to its LinkHandler. The plugin adds the rest, and
// clears `admit` and `arm` if it has no use for them.
zap_transport handler_table(const char* name, std::size_t max_message, unsigned capabilities);

}  // namespace libzap
