#pragma once

#include <new>

namespace libzap::cli {

// Does for memory from elsewhere what `new` does when it is refused: asks the program to give some
// up. Says whether another try is worth while.
inline bool make_room() noexcept {
  const std::new_handler give_up_some = std::get_new_handler();
  if (give_up_some == nullptr) {
    return false;
  }
  try {
    give_up_some();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace libzap::cli
