#pragma once

#include <new>

namespace libzap::cli {

// Does for memory from elsewhere what `new` does when it is refused: asks the program to give some
// up. Says whether another try is worth while.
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
