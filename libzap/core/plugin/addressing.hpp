#pragma once

#include <memory>
#include <string>

#include "libzap/core/base/address.hpp"
#include "libzap/core/memory/traffic.hpp"
#include "support/fd.hpp"
#include "support/quick_mutex.hpp"

namespace libzap {

// What is known about the two ends of a listener or a connection. The endpoint owns this, and its
// plugin fills it in. Any thread may use it.
class Addressing : Immovable {
 public:
  enum class Role : std::uint8_t { kListener, kActive, kPassive };

  struct Ends {
    SocketAddress local;
    SocketAddress remote;
  };

  explicit Addressing(const char* transport);

  Traffic traffic;  // what the peer has been served

  // A number that no other endpoint of this process has had. It is never 0.
  [[nodiscard]] std::uint64_t id() const { return id_; }

  // These two may be called only while the endpoint has no link. `address` is null if the
  // application gave a sockaddr, and `host` is the name that was looked up, if any.
  void assign(Role role, std::shared_ptr<const Address> address, std::string host) noexcept;
  void clear() noexcept;

  [[nodiscard]] bool is_active() const { return role_ == Role::kActive; }
  [[nodiscard]] const std::shared_ptr<const Address>& address() const { return address_; }
  [[nodiscard]] const char* host() const { return host_.empty() ? nullptr : host_.c_str(); }

  // An empty argument leaves that end as it is.
  void set_ends(const SocketAddress& local, const SocketAddress& remote);
  [[nodiscard]] Ends ends() const;

  void set_identity(const char* identity);
  [[nodiscard]] const char* identity() const;

  // Whether the peer's writes can outlive the peer, as zap_fence(3) explains.
  void need_fence() { needs_fence_ = true; }
  [[nodiscard]] bool needs_fence() const { return needs_fence_; }

  // For a listener, as zap_tp_fault(), zap_tp_rails() and zap_tp_socket() explain. keep_socket()
  // throws Failure.
  void set_fault(const char* cause) noexcept;
  [[nodiscard]] std::string fault() const;
  void set_rails(std::vector<SocketAddress> rails);
  [[nodiscard]] std::string rails() const;
  void set_socket(int fd);
  Fd keep_socket();
  [[nodiscard]] bool is_socket_kept() const { return socket_is_kept_; }

  // These give addresses in the form of zap_addr_parse(3), or "" for an unknown end.
  [[nodiscard]] std::string text_of(const SocketAddress& address) const;
  [[nodiscard]] std::string local_text() const;
  [[nodiscard]] std::string remote_text() const;

  // The peer for a message: as the application named it, if the application did.
  [[nodiscard]] std::string peer_text() const;

 private:
  [[nodiscard]] std::string text_of_end(const SocketAddress& end) const;

  const char* const transport_;
  const std::uint64_t id_;

  mutable QuickMutex mutex_;
  std::atomic<Role> role_ = Role::kPassive;
  std::atomic<bool> needs_fence_ = false;
  std::shared_ptr<const Address> address_;
  std::string host_;
  Ends ends_;
  std::string identity_;
  std::string fault_;
  std::vector<SocketAddress> rails_;
  int socket_ = -1;
  std::atomic<bool> socket_is_kept_ = false;
};

}  // namespace libzap
