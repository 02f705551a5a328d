#pragma once

#include <cstdint>
#include <filesystem>

namespace libzap {

// Returns how many more bytes this process can take before the kernel kills something. That is the
// least that the host and the process's control groups allow, or UINT64_MAX if none of them reports
// a figure. `root` is the folder that holds proc/ and sys/.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

// Returns how many bytes this process could take if no memory were in use. Swap does not count.
std::uint64_t total_memory(const std::filesystem::path& root = "/");

}  // namespace libzap
