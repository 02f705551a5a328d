#pragma once

#include <cstdint>
#include <filesystem>

namespace libzap {

// How much more this process can take before the kernel kills something: the least that the host
// and its control groups allow, or UINT64_MAX if none tells. `root` holds proc/ and sys/.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// Likewise, what it could take if nothing were in use. Swap does not count.
std::uint64_t total_memory(const std::filesystem::path& root = "/");

}  // namespace libzap
