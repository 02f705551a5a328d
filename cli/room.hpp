#pragma once

#include <new>

namespace libzap::cli {

// Calls the new-handler, which asks the program to free some memory, as `new` does when it fails.
// This is for allocations that do not use `new`. Returns whether to try the allocation again.
inline bool make_room() noexcept {
  const std::new_handler handler = std::get_new_handler();
  if (handler == nullptr) {
    return false;
  }
  try {
    handler();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace libzap::cli
