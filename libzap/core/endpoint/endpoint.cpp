// An endpoint's references and names, and how it gets its turn on a thread.
#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {

Endpoint::Endpoint(Transport& transport, zap_cb_fn_t callback, const Settings& settings,
                   std::shared_ptr<Group> group)
    : transport_(transport), settings_(settings), group_(std::move(group)), callback_(callback) {}

Settings Endpoint::settings_in(const Group* group) {
  return group == nullptr ? Settings::from_environment() : group->settings();
}

Endpoint& Endpoint::make(Transport& transport, zap_cb_fn_t callback, Group* group,
                         const std::optional<Settings>& settings) {
  if (group != nullptr) {
    group->check_own_process();
  }
  return *new Endpoint(transport, callback, settings ? *settings : settings_in(group),
                       group == nullptr ? nullptr : group->shared_from_this());
}

void Endpoint::set_overlay(std::shared_ptr<Overlay> overlay) {
  const std::lock_guard lock(mutex_);
  if (state_ != ZAP_EP_INIT && phase_ != Phase::kUndecided && overlay) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint has no connection request that awaits an answer");
  }
  overlaid_ = overlay != nullptr;
  overlay.swap(overlay_);
}

Endpoint::~Endpoint() {
  if (IoThread* thread = thread_) {
    --thread->stats().endpoints;
  }
  if (listener_ != nullptr) {
    listener_->release();
  }
}

void Endpoint::release() {
  // In a child process, destroying the link would end the parent's connection.
  if (holds_.fetch_sub(1, std::memory_order_acq_rel) == 1 && !(fork_guard_.inherited() && link_)) {
    delete this;
  }
}

// A callback may take a reference after the application has dropped its last.
void Endpoint::add_user() {
  if (users_.fetch_add(1, std::memory_order_relaxed) == 0) {
    hold();
  }
}

void Endpoint::drop_user() {
  if (users_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    // A connection carries on, and its callback can still close it. These two never could.
    if (phase_ == Phase::kListening || phase_ == Phase::kUndecided) {
      close(Closing::kAbort);
    }
    release();
  }
}

void Endpoint::check_own_process() const {
  if (fork_guard_.inherited()) {
    throw Failure(ZAP_ERR_ENDPOINT, "the endpoint belongs to the parent process; make a new one");
  }
}

void Endpoint::schedule(Lock lock) {
  IoThread* runner = runner_;
  if (runner != nullptr && !std::exchange(scheduled_, true)) {
    hold();
    lock.unlock();
    runner->enqueue(seat_);
  }
}

Endpoint::Names Endpoint::names() const {
  check_own_process();
  const std::lock_guard lock(mutex_);
  return names_;
}

void Endpoint::set_names(const SocketAddress& local, const SocketAddress& remote) {
  const std::lock_guard lock(mutex_);
  names_ = {local.empty() ? names_.local : local, remote.empty() ? names_.remote : remote};
}

std::string Endpoint::text_of(const SocketAddress& address) const {
  return address.empty() ? "" : fmt::format("{}:{}", plugin().name, address.text());
}

// Both ends of a connection by path go by that path.
std::string Endpoint::text_of(SocketAddress Names::* end) const {
  check_own_process();
  const std::lock_guard lock(mutex_);
  if (!address_ || address_->path.empty() ||
      (end == &Names::remote && phase_ == Phase::kListening)) {
    return text_of(names_.*end);
  }
  return fmt::format("{}:{}", plugin().name, address_->path);
}

std::string Endpoint::peer_text() const {
  return active_ && address_ ? address_->text : text_of(&Names::remote);
}

const char* Endpoint::host() const {
  return dial_ && !dial_->host.empty() ? dial_->host.c_str() : nullptr;
}

// Until the handshake is over, the active side may yet turn to another address and identity.
const char* Endpoint::identity() const {
  check_own_process();
  const std::lock_guard lock(mutex_);
  return active_ && phase_ != Phase::kOpen ? "" : identity_.c_str();
}

void Endpoint::set_identity(const char* identity) {
  const std::lock_guard lock(mutex_);
  identity_ = identity;
}

}  // namespace libzap
