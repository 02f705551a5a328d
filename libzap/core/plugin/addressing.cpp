#include "libzap/core/plugin/addressing.hpp"

#include <fcntl.h>

#include "support/failure.hpp"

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

void Addressing::set_fault(const char* cause) noexcept {
  const std::lock_guard lock(mutex_);
  keep_cause(fault_, cause);
}

std::string Addressing::fault() const {
  const std::lock_guard lock(mutex_);
  return fault_;
}

void Addressing::set_rails(std::vector<SocketAddress> rails) {
  const std::lock_guard lock(mutex_);
  rails_.swap(rails);
}

std::string Addressing::rails() const {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const SocketAddress& rail : rails_) {
    text += fmt::format("{}{}:{}", text.empty() ? "" : "+", transport_, rail.text());
  }
  return text;
}

void Addressing::set_socket(int fd) {
  const std::lock_guard lock(mutex_);
  socket_ = fd;
}

Fd Addressing::keep_socket() {
  const std::lock_guard lock(mutex_);
  if (socket_ < 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "this endpoint of {} listens on no socket", transport_);
  }
  Fd kept(fcntl(socket_, F_DUPFD_CLOEXEC, 0));
  if (!kept) {
    throw system_failure("cannot keep the listener's socket");
  }
  socket_is_kept_ = true;
  return kept;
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
