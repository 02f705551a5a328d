#pragma once

#include <zap/ext.h>

#include <memory>

#include "test/survival/walk/hunger.hpp"

namespace libzap::test {

// Whether this thread is inside the library, other than in a callback.
inline thread_local bool in_call = false;

// Every call of the walk's goes through here.
template <typename Function, typename... Args>
auto call(Function function, Args... args) {
  struct Inside : Shelter {
    Inside() : Shelter(false) { in_call = true; }
    ~Inside() { in_call = false; }
  } const inside;
  return function(args...);
}

// Whether a call succeeded.
inline bool worked(zap_err_t status) {
  require(status == ZAP_ERR_OK || *zap_last_error() != 0, "7: an error has a cause");
  return status == ZAP_ERR_OK;
}

// The bytes that stand for a number. They are neither zeros nor poison.
void fill_pattern(char* bytes, std::size_t size, std::uint32_t number);
bool is_pattern(const char* bytes, std::size_t size, std::uint32_t number);

// Mapped memory. Whichever thread lets go of it last unmaps it, and then poisons it. It is freed
// a while later, if the poison is still whole.
class Area : Immovable {
 public:
  // Null if the library refuses. It holds the pattern of `number`, or zeros while it awaits that.
  static std::shared_ptr<Area> make(std::size_t size, zap_access_t access, std::uint32_t number,
                                    bool filled, bool allocated);
  static void bury_all();

  ~Area();

  [[nodiscard]] bool is_whole() const { return is_pattern(bytes, size, number); }

  char* bytes = nullptr;
  std::size_t size = 0;
  std::uint32_t number = 0;
  zap_map_t map = nullptr;

 private:
  std::shared_ptr<char> pages_;
};

using AreaPtr = std::shared_ptr<Area>;

}  // namespace libzap::test
