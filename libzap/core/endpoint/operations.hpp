// These functions check an operation and queue it on an endpoint's connection. Any thread may call
// them. Each throws Failure if it refuses the operation, which then has no completion.
#pragma once

#include <zap/region.h>

#include "libzap/core/endpoint/endpoint.hpp"

namespace libzap {

// Who sends an operation and takes its completion: see Connection::poll_until().
enum class Driver : bool { kIoThread, kCaller };

void post_send(Endpoint& endpoint, Bytes message, void* context);
void post_mapped_send(Endpoint& endpoint, Map& map, Bytes message, void* context);
void post_share(Endpoint& endpoint, Map& map, Bytes message);
void post_transfer(Endpoint& endpoint, zap_op_kind kind, Map& local, const void* local_at,
                   const Map& remote, const void* remote_at, std::size_t length, void* context);
void post_atomic(Endpoint& endpoint, const Map& remote, const void* word, const zap_atomic& atomic,
                 void* context, Driver driver = Driver::kIoThread);

// Posts one or more transfers, with one completion for all. The offsets count from the start of
// `remote`, and the caller has checked that the ranges lie within both maps.
void post_batch(Endpoint& endpoint, zap_op_kind kind, Map& local, const Map& remote,
                std::span<const zap_range> ranges, void* context, Driver driver);
void post_fence(Endpoint& endpoint, void* context);

// An overlay's message has no completion. It is a share if `shared` is not null.
void post_overlay_send(Endpoint& endpoint, Bytes header, Bytes body, Map* shared);

// Reads as many bytes as `local` has.
void post_overlay_read(Endpoint& endpoint, Map& local, const Map& remote, void* context);

// As zap_register(). It queues nothing.
void register_map(Endpoint& endpoint, Map& local, zap_op_kind kind);

}  // namespace libzap
