#pragma once

#include <zap/rpc.h>

#include <vector>

#include "libzap/rpc/channel.hpp"
#include "support/pool.hpp"

struct zap_rpc_request {};

namespace libzap::rpc {

class Responder;

// Sorted by number.
using Methods = std::vector<zap_rpc_method>;

struct Request : zap_rpc_request, Immovable {
  std::shared_ptr<Responder> responder;  // keeps the whole connection
  Request* next = nullptr;
  Header header;
  std::atomic<bool> abandoned = false;

  // Its payload, only while it waits for its turn.
  std::vector<unsigned char> small;
  MapReference remote;
  std::unique_ptr<MappedBuffer> large;
};

// The answering half of a connection. Handlers start in the order of the calls, so at most one
// large request is in memory, and none starts while too many large replies are waiting to be read.
class Responder : Immovable {
 public:
  Responder(Channel& channel, zap_rpc& connection, std::shared_ptr<const Methods> methods,
            std::size_t window, std::size_t max_request)
      : channel_(channel),
        connection_(connection),
        methods_(std::move(methods)),
        window_(window),
        max_request_(max_request),
        pool_(window) {}

  // From any thread. Each uses up the request, even if it throws.
  static void reply(Request& request, Bytes payload);
  [[gnu::noinline]] static void fail(Request& request, std::int32_t code,
                                     std::string_view error) noexcept;

  // Starts no more handlers, and closes the connection once its large replies have been read.
  void wind_down();

  [[nodiscard]] zap_rpc& connection() const { return connection_; }

  // From the endpoint's thread. A peer's fault is thrown. `self` is as in Caller::start().
  void on_call(std::shared_ptr<Responder> self, const Header& header, Bytes payload,
               MapReference remote);
  void on_cancel(const Header& header);
  [[gnu::noinline]] void on_release(const Header& header);
  void on_fetched();
  void on_end();

 private:
  struct Slot {
    std::uint32_t serial = 0;
    Request* request = nullptr;
    std::unique_ptr<MappedBuffer> reply;
  };

  template <typename Send>
  static void conclude(Request& request, const Send& send);
  static void answer(Request& request, Kind kind, std::int32_t code, Bytes payload) noexcept;
  [[gnu::noinline]] static void answer(Request& request, std::unique_ptr<MappedBuffer>& buffer);
  [[nodiscard]] const zap_rpc_method* find(std::uint32_t number) const;
  [[nodiscard]] bool is_paused() const;
  void dispatch(Request& request, Bytes payload) const;
  [[gnu::noinline]] void serve_queue();

  Channel& channel_;
  zap_rpc& connection_;
  const std::shared_ptr<const Methods> methods_;
  const std::size_t window_;
  const std::size_t max_request_;
  Pool<Request> pool_;
  std::vector<Slot> slots_;
  std::size_t reply_bytes_ = 0;
  bool winding_down_ = false;

  // The endpoint's thread alone uses these.
  Chain<Request, &Request::next> queue_;
  bool fetching_ = false;
};

}  // namespace libzap::rpc
