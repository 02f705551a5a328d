// Operations that the caller's thread carries out itself, through a view of the region's memory.
// They take no lock. Each has been checked, and returns false if it must go through the connection.
#pragma once

#include "libzap/region/remote_memory.hpp"

namespace libzap::region {

// After false, some of the bytes may have been copied. The first form is for one short range.
constexpr std::size_t kLongestShortCopy = 64 * kKiB;
bool copy_directly(RemoteMemory& remote, zap_op_kind kind, const zap_range& range) noexcept;
bool copy_directly(RemoteMemory& remote, zap_op_kind kind, const Ranges& ranges) noexcept;

enum class DirectAtomic : std::uint8_t { kNotTried, kDone, kInDoubt };
DirectAtomic change_directly(RemoteMemory& remote, std::uint64_t offset,
                             zap_atomic& atomic) noexcept;

}  // namespace libzap::region
