// Checking and queueing sends, shares, reads and writes.
#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {
namespace {

void check_local(const Map& map) {
  if (map.endpoint() != nullptr) {
    throw Failure(ZAP_ERR_INVALID_MAP_TYPE, "a peer's map was given where a local one is needed");
  }
}

void check_range(const Map& map, const void* at, std::size_t length, zap_err_t status) {
  if (!map.covers(address_of(at), length)) {
    throw Failure(status, "{} bytes at offset {} lie outside the {} map, which has {} bytes",
                  length, static_cast<std::int64_t>(address_of(at) - map.address()),
                  map.endpoint() == nullptr ? "local" : "remote", map.length());
  }
}

ItemPtr new_op(zap_op_kind kind, zap_event_type_t completion, void* context) {
  ItemPtr op = new_item();
  op->kind = kind;
  op->event = completion;
  op->context = context;
  return op;
}

}  // namespace

void Endpoint::check_connected() const {
  check_own_process();
  if (state_ != ZAP_EP_CONNECTED) {
    const std::lock_guard lock(mutex_);
    throw Failure(ZAP_ERR_NOT_CONNECTED, "the endpoint is not connected{}{}",
                  epitaph_.empty() ? "" : ": ", epitaph_);
  }
}

void Endpoint::check_message(Bytes message, zap_err_t too_long) const {
  if (overlaid_) {
    throw Failure(ZAP_ERR_ENDPOINT,
                  "the endpoint's messages are those of its calls; share with zap_rpc_share()");
  }
  if (message.size() > plugin().max_message) {
    throw Failure(too_long, "a message of {} bytes is over the limit of {}, which is {} bytes",
                  message.size(), plugin().name, plugin().max_message);
  }
}

void Endpoint::check_remote(const Map& remote, const void* at, std::size_t length,
                            unsigned rights) const {
  if (remote.endpoint() == nullptr) {
    throw Failure(ZAP_ERR_INVALID_MAP_TYPE, "a local map was given where a peer's is needed");
  }
  check_connected();
  if (remote.endpoint() != this) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the remote map was shared on another connection");
  }
  check_range(remote, at, length, ZAP_ERR_REMOTE_PERMISSION);
  if (!remote.allows(rights)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "the peer shared the map without the right to {} it",
                  remote.allows(rights & ZAP_ACCESS_READ) ? "write" : "read");
  }
}

void Endpoint::send(Bytes message, void* user_context) {
  check_message(message, ZAP_ERR_LOCAL_LEN);
  check_connected();
  ItemPtr op = new_op(ZAP_OP_SEND, ZAP_EVENT_SEND_COMPLETE, user_context);
  op->copy_in(message);
  op->queued_bytes = op->footprint();
  submit(std::move(op), nullptr);
}

void Endpoint::send_mapped(Map& map, Bytes message, void* user_context) {
  check_connected();
  check_local(map);
  check_message(message, ZAP_ERR_LOCAL_LEN);
  check_range(map, message.data(), message.size(), ZAP_ERR_LOCAL_LEN);
  ItemPtr op = new_op(ZAP_OP_SEND, ZAP_EVENT_SEND_MAPPED_COMPLETE, user_context);
  op->data = pointer_to(address_of(message.data()));
  op->length = message.size();
  submit(std::move(op), &map);
}

void Endpoint::share(Map& map, Bytes message) {
  check_connected();
  check_local(map);
  check_message(message, ZAP_ERR_NO_SPACE);
  ItemPtr op = new_op(ZAP_OP_SHARE, ZAP_EVENT_LAST, nullptr);
  op->copy_in(message);
  op->queued_bytes = op->footprint();
  submit(std::move(op), &map);
}

[[gnu::flatten]] void Endpoint::transfer(zap_op_kind kind, Map& local, const void* local_at,
                                         const Map& remote, const void* remote_at,
                                         std::size_t length, void* user_context) {
  const bool reading = kind == ZAP_OP_READ;
  check_local(local);
  check_remote(remote, remote_at, length, reading ? ZAP_ACCESS_READ : ZAP_ACCESS_WRITE);
  check_range(local, local_at, length, ZAP_ERR_LOCAL_LEN);

  ItemPtr op =
      new_op(kind, reading ? ZAP_EVENT_READ_COMPLETE : ZAP_EVENT_WRITE_COMPLETE, user_context);
  op->data = pointer_to(address_of(local_at));
  op->length = length;
  op->remote_key = remote.key();
  op->remote_address = address_of(remote_at);
  submit(std::move(op), &local);
}

void Endpoint::register_map(Map& local, zap_op_kind kind) {
  check_connected();
  check_local(local);
  local.leave_parent();
  const ItemPtr op = new_op(kind, ZAP_EVENT_LAST, nullptr);
  op->map = &local;
  if (kind != ZAP_OP_SHARE) {
    op->data = pointer_to(local.address());
    op->length = local.length();
  }
  link_->admit(*op);
}

Mapping Endpoint::attach(const Map& remote) {
  check_own_process();
  const std::lock_guard lock(*link_);
  return link_->map_directly(remote);
}

void Endpoint::atomic(const Map& remote, const void* word, const zap_atomic& terms,
                      void* user_context) {
  check_remote(remote, word, sizeof terms.previous, kAllAccess);
  if ((plugin().capabilities & ZAP_CAP_ATOMICS) == 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "the transport {} has no atomics", plugin().name);
  }
  if (!remote.allows(ZAP_TP_ACCESS_ATOMIC)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "the peer has no atomics; it needs libzap, not LDMS's zap");
  }
  if (address_of(word) % sizeof terms.previous != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the word at {:#x} is not aligned to 8 bytes",
                  address_of(word));
  }
  ItemPtr op = new_op(ZAP_OP_ATOMIC, ZAP_EVENT_ATOMIC_COMPLETE, user_context);
  op->copy_in(bytes_at(&terms, sizeof terms));
  op->length = sizeof terms.previous;
  op->remote_key = remote.key();
  op->remote_address = address_of(word);
  submit(std::move(op), nullptr);
}

[[gnu::flatten]] void Endpoint::overlay_send(Bytes head, Bytes body, Map* shared) {
  if (shared != nullptr) {
    check_local(*shared);
  }
  ItemPtr op = new_op(shared == nullptr ? ZAP_OP_SEND : ZAP_OP_SHARE, ZAP_EVENT_LAST, nullptr);
  op->copy_in(head, body);
  op->queued_bytes = op->footprint();
  submit(std::move(op), shared);
}

void Endpoint::overlay_read(Map& local, const Map& remote, void* overlay_context) {
  const void* source = pointer_to(remote.address());
  check_remote(remote, source, local.length(), ZAP_ACCESS_READ);
  ItemPtr op = new_op(ZAP_OP_READ, ZAP_EVENT_READ_COMPLETE, overlay_context);
  op->for_overlay = true;
  op->data = pointer_to(local.address());
  op->length = local.length();
  op->remote_key = remote.key();
  op->remote_address = remote.address();
  submit(std::move(op), &local);
}

void Endpoint::submit(ItemPtr op, Map* local) {
  if (local != nullptr) {
    local->leave_parent();
    op->map = local;
  }
  link_->admit(*op);

  Lock lock(mutex_);
  if (state_ != ZAP_EP_CONNECTED) {
    lock.unlock();
    check_connected();
  }
  // The caller never meets back-pressure: this operation is taken, and flushed with the rest.
  if (op->queued_bytes != 0 &&
      queued_bytes_.fetch_add(op->queued_bytes) + op->queued_bytes > settings_.queue_max) {
    closing_ = Closing::kOverflow;
    state_ = ZAP_EP_ERROR;
  }
  if (local != nullptr) {
    op->holds_map = true;
    if (!inbox_.empty() && inbox_.back().map == local) {
      inbox_.back().holds_map = false;
    } else {
      local->hold();
    }
  }
  inbox_.push(op.release());
  schedule(std::move(lock));
}

}  // namespace libzap
