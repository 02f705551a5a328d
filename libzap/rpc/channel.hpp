#pragma once

#include <mutex>
#include <string>

#include "libzap/core/endpoint/operations.hpp"
#include "libzap/core/memory/mapped_buffer.hpp"
#include "libzap/rpc/wire.hpp"

namespace libzap::rpc {

// What the two halves of a connection share: its endpoint, and the lock over all their state.
// That lock is never held across a handler or a callback.
class Channel : Immovable {
 public:
  using Lock = std::unique_lock<QuickMutex>;

  explicit Channel(Endpoint& endpoint);
  ~Channel() { endpoint_.drop_user(); }

  [[nodiscard]] Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] Lock lock() { return Lock(mutex_); }

  // Null if the payload fits in a message. Throws Failure if it is over the limit.
  [[nodiscard]] std::unique_ptr<MappedBuffer> wrap(Bytes payload) const;
  [[nodiscard]] std::size_t longest_inline() const { return longest_inline_; }

  // The rest need the lock. Once the connection is going, they do nothing: its end settles all.

  // It gives up on the connection if it cannot.
  void send(const Header& header, Bytes payload = {}) noexcept;

  // These two throw Failure if the transport cannot take the buffer.
  [[gnu::noinline]] void send(const Header& header, const MappedBuffer& buffer);
  [[gnu::noinline]] std::unique_ptr<MappedBuffer> fetch(const MapReference& remote, void* context);

  // Aborts the connection. The first cause sticks.
  [[gnu::noinline]] void give_up(zap_err_t status, const char* cause) noexcept;
  void record_end(zap_err_t status, const char* cause) noexcept;
  [[nodiscard]] bool failed() const { return status_ != ZAP_ERR_OK; }
  [[nodiscard]] zap_err_t status() const { return status_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }

 private:
  Endpoint& endpoint_;
  const std::size_t longest_inline_;
  QuickMutex mutex_;
  zap_err_t status_ = ZAP_ERR_OK;
  std::string cause_;
};

// The cause of a peer's fault, thrown.
[[noreturn, gnu::noinline]] void violation(std::string_view what);

}  // namespace libzap::rpc
