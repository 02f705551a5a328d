// Errors, groups and maps. Include <zap/zap.hpp>.
#pragma once

#include <zap/group.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <zap/cxx/error.hpp>

namespace libzap::inline v1 {

namespace detail {

inline void check(zap_err_t status) {
  if (status != ZAP_ERR_OK) {
    throw Error(status, zap_last_error());
  }
}

template <auto Free>
struct Freeing {
  void operator()(auto* handle) const noexcept { Free(handle); }
};

template <typename Pointer, auto Free>
using Handle = std::unique_ptr<std::remove_pointer_t<Pointer>, Freeing<Free>>;

// Converts a duration to a C timeout: milliseconds rounded up, or -1 if that overflows an int.
template <typename Rep, typename Period>
int to_ms(std::chrono::duration<Rep, Period> time) {
  const double ms = std::chrono::duration<double, std::milli>(time).count();
  if (ms >= std::numeric_limits<int>::max()) {
    return -1;
  }
  return ms > 0 ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(time).count()) : 0;
}

}  // namespace detail

// The members of zap_group_options, any of which may be left out: zap_group_new(3).
struct GroupOptions {
  std::size_t size = 0;  // which is ignored
  const char* cpus = nullptr;
  const int* numa_node = nullptr;
  std::uint64_t queue_max = 0;
  unsigned queue_depth = 0;
  unsigned threads = 0;
  zap_poll poll = ZAP_POLL_DEFAULT;
  unsigned passive = 0;
};

// A group of endpoints, which must outlive every use of them.
class Group {
 public:
  // `Options` may also be zap_group_options.
  template <typename Options = GroupOptions>
    requires requires(Options options) { options.queue_depth; }
  explicit Group(const Options& given = {}) {
    const zap_group_options options{sizeof options,  given.cpus,        given.numa_node,
                                    given.queue_max, given.queue_depth, given.threads,
                                    given.poll,      given.passive};
    zap_group_t group = nullptr;
    detail::check(zap_group_new(&group, &options));
    handle_.reset(group);
  }

  static Group passive(zap_poll poll = ZAP_POLL_DEFAULT) {
    return Group({.poll = poll, .passive = 1});
  }

  // Drives a passive group. Returns false if nothing happened within `time`.
  // NOLINTNEXTLINE(readability-make-member-function-const): it changes the group
  bool progress(std::chrono::milliseconds time = std::chrono::milliseconds::max()) {
    const zap_err_t status = zap_group_progress(get(), detail::to_ms(time));
    detail::check(status == ZAP_ERR_TIMEOUT ? ZAP_ERR_OK : status);
    return status == ZAP_ERR_OK;
  }
  void wake() const { zap_group_wake(get()); }
  [[nodiscard]] int fd() const { return zap_group_fd(get()); }

  [[nodiscard]] zap_group_t get() const noexcept { return handle_.get(); }

 private:
  detail::Handle<zap_group_t, zap_group_free> handle_;
};

// Refers to a group, or by default to the library's own threads.
class GroupRef {
 public:
  GroupRef() = default;
  GroupRef(const Group& group) : handle_(group.get()) {}
  GroupRef(const Group&&) = delete;
  [[nodiscard]] zap_group_t get() const noexcept { return handle_; }

 private:
  zap_group_t handle_ = nullptr;
};

// What peers may do with a map.
enum class Access : std::uint8_t { kNone, kWrite, kRead, kReadWrite };

// A map of local memory. After the map is destroyed, neither libzap nor a peer touches the memory.
class Map {
 public:
  explicit Map(std::span<std::byte> memory, Access access = Access::kNone) {
    zap_map_t map = nullptr;
    detail::check(zap_map(&map, memory.data(), memory.size(), static_cast<zap_access_t>(access)));
    handle_.reset(map);
  }

  // Returns a map that owns `size` zero-filled bytes from zap_alloc(3).
  static Map allocate(std::size_t size, Access access = Access::kNone) {
    void* memory = nullptr;
    detail::check(zap_alloc(&memory, size));
    Memory owned(memory);
    Map map({static_cast<std::byte*>(memory), size}, access);
    map.memory_ = std::move(owned);
    return map;
  }

  Map(Map&&) noexcept = default;
  Map& operator=(Map&& other) noexcept {
    handle_ = std::move(other.handle_);  // unmap before the old memory is freed
    memory_ = std::move(other.memory_);
    return *this;
  }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {reinterpret_cast<std::byte*>(zap_map_addr(get())), zap_map_len(get())};
  }
  [[nodiscard]] zap_map_t get() const noexcept { return handle_.get(); }

 private:
  using Memory = detail::Handle<void*, zap_dealloc>;

  Memory memory_;
  detail::Handle<zap_map_t, zap_unmap> handle_;
};

// A map that a peer has shared. It works only on the endpoint that received it.
class RemoteMap {
 public:
  explicit RemoteMap(zap_map_t adopted) : handle_(adopted) {}

  [[nodiscard]] std::size_t size() const { return zap_map_len(get()); }
  [[nodiscard]] zap_map_t get() const noexcept { return handle_.get(); }

 private:
  detail::Handle<zap_map_t, zap_unmap> handle_;
};

}  // namespace libzap::inline v1
