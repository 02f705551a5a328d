#include "libzap/core/plugin/addressing.hpp"

#include <fmt/core.h>

namespace libzap {
namespace {

std::atomic<std::uint64_t> next_id = 1;

}  // namespace

Addressing::Addressing(const char* transport) : transport_(transport), id_(next_id++) {}

void Addressing::assign(Role role, std::shared_ptr<const Address> address,
                        std::string host) noexcept {
  const std::lock_guard lock(mutex_);
  role_ = role;
  address_ = std::move(address);
  host_ = std::move(host);
  ends_ = {};
}

void Addressing::clear() noexcept { assign(Role::kPassive, nullptr, {}); }

void Addressing::set_ends(const SocketAddress& local, const SocketAddress& remote) {
  const std::lock_guard lock(mutex_);
  ends_ = {local.empty() ? ends_.local : local, remote.empty() ? ends_.remote : remote};
}

Addressing::Ends Addressing::ends() const {
  const std::lock_guard lock(mutex_);
  return ends_;
}

void Addressing::set_identity(const char* identity) {
  const std::lock_guard lock(mutex_);
  identity_ = identity;
}

const char* Addressing::identity() const {
  const std::lock_guard lock(mutex_);
  return identity_.c_str();
}

std::string Addressing::text_of(const SocketAddress& address) const {
  return address.empty() ? "" : fmt::format("{}:{}", transport_, address.text());
}

// Both ends of a connection by path go by that path. The caller holds mutex_.
std::string Addressing::text_of_end(const SocketAddress& end) const {
  return address_ && !address_->path.empty() ? fmt::format("{}:{}", transport_, address_->path)
                                             : text_of(end);
}

std::string Addressing::local_text() const {
  const std::lock_guard lock(mutex_);
  return text_of_end(ends_.local);
}

std::string Addressing::remote_text() const {
  const std::lock_guard lock(mutex_);
  return role_ == Role::kListener ? text_of(ends_.remote) : text_of_end(ends_.remote);
}

std::string Addressing::peer_text() const {
  return is_active() && address_ ? address_->text : remote_text();
}

}  // namespace libzap
