#pragma once

#include <set>

#include "libzap/region/connection.hpp"

namespace libzap::region {

// The holds, drafts and open handles of a client. It names them to the daemon at each login, so
// that its session keeps the claims, and the daemon knows what is in use. Any thread may use it.
class Holdings : Immovable {
 public:
  // release_claim() also tells the daemon, without waiting.
  void add_claim(std::uint64_t token);
  void forget_claim(std::uint64_t token) noexcept;
  void release_claim(std::uint64_t token, bool still_mapped) noexcept;
  std::vector<std::uint64_t> claims();

  // note_opened() returns whether the client must now connect again, as the region could expire.
  std::uint64_t add_handle(const Target& target);
  bool note_opened(std::uint64_t handle, const Description& region);
  void remove_handle(std::uint64_t handle) noexcept;

  // `named` are the claims that the connection's login has named.
  void move_to(ConnectionPtr connection, std::span<const std::uint64_t> named) noexcept;

  // Whether there is a claim, or a handle whose region can expire, or any handle and the daemon has
  // asked the client to return.
  bool need_connection();

 private:
  void name_handles();

  std::mutex mutex_;
  ConnectionPtr connection_;
  std::set<std::uint64_t> claims_;
  std::map<std::uint64_t, Target> handles_;  // by number
  std::set<std::uint64_t> expiring_handles_;
  std::uint64_t last_handle_ = 0;
};

}  // namespace libzap::region
