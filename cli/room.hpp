#pragma once

#include <new>

namespace libzap::cli {

// Does for memory from elsewhere what `new` does when it is refused: asks the program to give some
// up. Says whether another try is worth while.
inline bool make_room() noexcept {
  const std::new_handler give_up_some = std::get_new_handler();
  try {
    return give_up_some != nullptr && (give_up_some(), true);
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace libzap::cli
