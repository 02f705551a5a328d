#include "libzap/core/endpoint/operations.hpp"

namespace libzap {
namespace {

void check_local(const Map& map) {
  if (!map.is_local()) {
    throw Failure(ZAP_ERR_INVALID_MAP_TYPE, "a peer's map was given where a local one is needed");
  }
}

void check_range(const Map& map, const void* at, std::size_t length, zap_err_t status) {
  if (!map.covers(address_of(at), length)) {
    throw Failure(status, "{} bytes at offset {} lie outside the {} map, which has {} bytes",
                  length, static_cast<std::int64_t>(address_of(at) - map.address()),
                  map.is_local() ? "local" : "remote", map.length());
  }
}

ItemPtr new_op(zap_op_kind kind, zap_event_type_t completion, void* context) {
  ItemPtr op = new_item();
  op->kind = kind;
  op->event = completion;
  op->context = context;
  return op;
}

void check_message(Endpoint& endpoint, Bytes message, zap_err_t too_long) {
  if (endpoint.dispatcher().is_overlaid()) {
    throw Failure(ZAP_ERR_ENDPOINT,
                  "the endpoint's messages are those of its calls; share with zap_rpc_share()");
  }
  if (message.size() > endpoint.plugin().max_message) {
    throw Failure(too_long, "a message of {} bytes is over the limit of {}, which is {} bytes",
                  message.size(), endpoint.plugin().name, endpoint.plugin().max_message);
  }
}

void check_remote(const Endpoint& endpoint, const Map& remote, const void* at, std::size_t length,
                  unsigned rights) {
  if (remote.is_local()) {
    throw Failure(ZAP_ERR_INVALID_MAP_TYPE, "a local map was given where a peer's is needed");
  }
  endpoint.check_connected();
  if (remote.connection() != endpoint.addressing().id()) {
    throw Failure(ZAP_ERR_REMOTE_MAP, "the remote map was shared on another connection");
  }
  check_range(remote, at, length, ZAP_ERR_REMOTE_PERMISSION);
  if (!remote.allows(rights)) {
    throw Failure(ZAP_ERR_REMOTE_PERMISSION, "the peer shared the map without the right to {} it",
                  remote.allows(rights & ZAP_ACCESS_READ) ? "write" : "read");
  }
}

}  // namespace

void post_send(Endpoint& endpoint, Bytes message, void* context) {
  check_message(endpoint, message, ZAP_ERR_LOCAL_LEN);
  endpoint.check_connected();
  ItemPtr op = new_op(ZAP_OP_SEND, ZAP_EVENT_SEND_COMPLETE, context);
  op->copy_in(message);
  op->queued_bytes = op->footprint();
  endpoint.connection().submit(std::move(op), nullptr);
}

void post_mapped_send(Endpoint& endpoint, Map& map, Bytes message, void* context) {
  endpoint.check_connected();
  check_local(map);
  check_message(endpoint, message, ZAP_ERR_LOCAL_LEN);
  check_range(map, message.data(), message.size(), ZAP_ERR_LOCAL_LEN);
  ItemPtr op = new_op(ZAP_OP_SEND, ZAP_EVENT_SEND_MAPPED_COMPLETE, context);
  op->data = pointer_to(address_of(message.data()));
  op->length = message.size();
  endpoint.connection().submit(std::move(op), &map);
}

void post_share(Endpoint& endpoint, Map& map, Bytes message) {
  endpoint.check_connected();
  check_local(map);
  check_message(endpoint, message, ZAP_ERR_NO_SPACE);
  ItemPtr op = new_op(ZAP_OP_SHARE, ZAP_EVENT_LAST, nullptr);
  op->copy_in(message);
  op->queued_bytes = op->footprint();
  endpoint.connection().submit(std::move(op), &map);
}

[[gnu::flatten]] void post_transfer(Endpoint& endpoint, zap_op_kind kind, Map& local,
                                    const void* local_at, const Map& remote, const void* remote_at,
                                    std::size_t length, void* context) {
  const bool reading = kind == ZAP_OP_READ;
  check_local(local);
  check_remote(endpoint, remote, remote_at, length, reading ? ZAP_ACCESS_READ : ZAP_ACCESS_WRITE);
  check_range(local, local_at, length, ZAP_ERR_LOCAL_LEN);

  ItemPtr op = new_op(kind, reading ? ZAP_EVENT_READ_COMPLETE : ZAP_EVENT_WRITE_COMPLETE, context);
  op->data = pointer_to(address_of(local_at));
  op->length = length;
  op->remote_key = remote.key();
  op->remote_address = address_of(remote_at);
  endpoint.connection().submit(std::move(op), &local);
}

[[gnu::flatten]] void post_batch(Endpoint& endpoint, zap_op_kind kind, Map& local,
                                 const Map& remote, std::span<const zap_range> ranges,
                                 void* context, Driver driver) {
  const bool reading = kind == ZAP_OP_READ;
  check_local(local);
  check_remote(endpoint, remote, pointer_to(remote.address()), 0,
               reading ? ZAP_ACCESS_READ : ZAP_ACCESS_WRITE);
  ItemPool& pool = ItemPool::of_this_thread();
  ItemChain ops;
  try {
    for (const zap_range& range : ranges) {
      Item& op = *pool.take();
      ops.push(&op);
      op.kind = kind;
      op.data = static_cast<unsigned char*>(range.buf);
      op.length = range.len;
      op.remote_key = remote.key();
      op.remote_address = remote.address() + range.offset;
      op.batch_continues = true;
      op.caller_polls = driver == Driver::kCaller;
    }
    Item& last = ops.back();
    last.batch_continues = false;
    last.event = reading ? ZAP_EVENT_READ_COMPLETE : ZAP_EVENT_WRITE_COMPLETE;
    last.context = context;
    endpoint.connection().submit_batch(ops, local);
  } catch (...) {
    while (Item* op = ops.pop()) {
      pool.give(op);
    }
    throw;
  }
}

void register_map(Endpoint& endpoint, Map& local, zap_op_kind kind) {
  endpoint.check_connected();
  check_local(local);
  local.reset_after_fork();
  const ItemPtr op = new_op(kind, ZAP_EVENT_LAST, nullptr);
  op->map = &local;
  if (kind != ZAP_OP_SHARE) {
    op->data = pointer_to(local.address());
    op->length = local.length();
  }
  endpoint.connection().admit(*op);
}

void post_atomic(Endpoint& endpoint, const Map& remote, const void* word, const zap_atomic& atomic,
                 void* context, Driver driver) {
  check_remote(endpoint, remote, word, sizeof atomic.previous, kAllAccess);
  if ((endpoint.plugin().capabilities & ZAP_CAP_ATOMICS) == 0) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "the transport {} has no atomics", endpoint.plugin().name);
  }
  if (!remote.allows(ZAP_TP_ACCESS_ATOMIC)) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED,
                  "the peer has no atomics; it needs libzap, not LDMS's zap");
  }
  if (address_of(word) % sizeof atomic.previous != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "the word at {:#x} is not aligned to 8 bytes",
                  address_of(word));
  }
  ItemPtr op = new_op(ZAP_OP_ATOMIC, ZAP_EVENT_ATOMIC_COMPLETE, context);
  op->copy_in(bytes_at(&atomic, sizeof atomic));
  op->length = sizeof atomic.previous;
  op->remote_key = remote.key();
  op->remote_address = address_of(word);
  op->caller_polls = driver == Driver::kCaller;
  endpoint.connection().submit(std::move(op), nullptr);
}

void post_fence(Endpoint& endpoint, void* context) {
  endpoint.check_connected();
  if (!endpoint.addressing().needs_fence()) {
    throw Failure(ZAP_ERR_NOT_SUPPORTED, "this connection needs no fence");
  }
  endpoint.connection().submit(new_op(ZAP_OP_READ, ZAP_EVENT_READ_COMPLETE, context), nullptr);
}

[[gnu::flatten]] void post_overlay_send(Endpoint& endpoint, Bytes header, Bytes body, Map* shared) {
  if (shared != nullptr) {
    check_local(*shared);
  }
  ItemPtr op = new_op(shared == nullptr ? ZAP_OP_SEND : ZAP_OP_SHARE, ZAP_EVENT_LAST, nullptr);
  op->copy_in(header, body);
  op->queued_bytes = op->footprint();
  endpoint.connection().submit(std::move(op), shared);
}

void post_overlay_read(Endpoint& endpoint, Map& local, const Map& remote, void* context) {
  const void* source = pointer_to(remote.address());
  check_remote(endpoint, remote, source, local.length(), ZAP_ACCESS_READ);
  ItemPtr op = new_op(ZAP_OP_READ, ZAP_EVENT_READ_COMPLETE, context);
  op->for_overlay = true;
  op->data = pointer_to(local.address());
  op->length = local.length();
  op->remote_key = remote.key();
  op->remote_address = remote.address();
  endpoint.connection().submit(std::move(op), &local);
}

}  // namespace libzap
