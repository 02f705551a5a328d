// The calls of zap_send(3), zap_read(3), zap_fetch_add(3) and zap_fence(3), zap_share() and
// zap_register(). Unlike the other calls they need no guard against cancellation, as nothing on
// their path is a cancellation point.
#include <array>

#include "libzap/api/arguments.hpp"
#include "libzap/core/endpoint/operations.hpp"

using namespace libzap;

zap_err_t zap_send(zap_ep_t ep, void* buf, size_t len) { return zap_send2(ep, buf, len, nullptr); }

[[gnu::flatten]] zap_err_t zap_send2(zap_ep_t ep, void* buf, size_t len, void* context) {
  return attempt([&] { post_send(checked(ep), checked(buf, len), context); }, set_error);
}

[[gnu::flatten]] zap_err_t zap_send_mapped(zap_ep_t ep, zap_map_t map, void* buf, size_t len,
                                           void* context) {
  return attempt([&] { post_mapped_send(checked(ep), checked(map), checked(buf, len), context); },
                 set_error);
}

zap_err_t zap_share(zap_ep_t ep, zap_map_t map, const char* msg, size_t msg_len) {
  return attempt([&] { post_share(checked(ep), checked(map), checked(msg, msg_len)); }, set_error);
}

bool zap_ep_needs_fence(zap_ep_t ep) {
  return ep != nullptr && endpoint_of(ep).addressing().needs_fence();
}

zap_err_t zap_fence(zap_ep_t ep, void* context) {
  return attempt([&] { post_fence(checked(ep), context); }, set_error);
}

zap_err_t zap_register(zap_ep_t ep, zap_map_t map, zap_use use) {
  const auto register_it = [&] {
    constexpr std::array kKinds{ZAP_OP_SHARE, ZAP_OP_READ, ZAP_OP_WRITE};
    const auto index = static_cast<std::size_t>(use);
    if (index >= kKinds.size()) {
      throw Failure(ZAP_ERR_PARAMETER, "{} is no use of a map", index);
    }
    register_map(checked(ep), checked(map), kKinds[index]);
  };
  return attempt(register_it, set_error);
}

[[gnu::flatten]] zap_err_t zap_read(zap_ep_t ep, zap_map_t src_map, char* src, zap_map_t dst_map,
                                    char* dst, size_t len, void* context) {
  const auto read = [&] {
    post_transfer(checked(ep), ZAP_OP_READ, checked(dst_map), dst, checked(src_map), src, len,
                  context);
  };
  return attempt(read, set_error);
}

[[gnu::flatten]] zap_err_t zap_write(zap_ep_t ep, zap_map_t src_map, void* src, zap_map_t dst_map,
                                     void* dst, size_t len, void* context) {
  const auto write = [&] {
    post_transfer(checked(ep), ZAP_OP_WRITE, checked(src_map), src, checked(dst_map), dst, len,
                  context);
  };
  return attempt(write, set_error);
}

zap_err_t zap_fetch_add(zap_ep_t ep, zap_map_t map, void* word, uint64_t addend, void* context) {
  return attempt(
      [&] {
        post_atomic(checked(ep), checked(map), word, {0, addend, 0, ZAP_ATOMIC_ADD}, context);
      },
      set_error);
}

zap_err_t zap_compare_swap(zap_ep_t ep, zap_map_t map, void* word, uint64_t expected,
                           uint64_t desired, void* context) {
  return attempt(
      [&] {
        post_atomic(checked(ep), checked(map), word, {0, desired, expected, ZAP_ATOMIC_SWAP},
                    context);
      },
      set_error);
}
