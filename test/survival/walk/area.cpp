#include "test/survival/walk/area.hpp"

#include <cstring>
#include <deque>
#include <mutex>
#include <string>

namespace libzap::test {
namespace {

constexpr char kPoison = '\xdd';
constexpr std::size_t kPeriod = 127;

struct Graveyard {
  std::mutex mutex;
  std::deque<std::pair<std::shared_ptr<char>, std::size_t>> graves;

  void keep_only(std::size_t count) {
    for (; graves.size() > count; graves.pop_front()) {
      const auto& [pages, size] = graves.front();
      require(*pages == kPoison && std::memcmp(pages.get(), pages.get() + 1, size - 1) == 0,
              "4: nothing writes to memory that has been unmapped");
    }
  }
};

Graveyard& graveyard = *new Graveyard;  // the program may exit at any time

}  // namespace

void fill_pattern(char* bytes, std::size_t size, std::uint32_t number) {
  for (std::size_t at = 0; at < std::min(size, kPeriod); ++at) {
    bytes[at] = static_cast<char>(1 + (at + (number >> at % 4 * 6)) % kPeriod);
  }
  for (std::size_t done = kPeriod; done < size; done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, size - done));
  }
}

bool is_pattern(const char* bytes, std::size_t size, std::uint32_t number) {
  std::string expected(size, 0);
  fill_pattern(expected.data(), size, number);
  return expected == std::string_view(bytes, size);
}

AreaPtr Area::make(std::size_t size, zap_access_t access, std::uint32_t number, bool filled,
                   bool allocated) {
  auto area = std::make_shared<Area>();
  void* pages = nullptr;
  if (allocated && worked(call(zap_alloc, &pages, size))) {
    area->pages_.reset(static_cast<char*>(pages), zap_dealloc);
  } else {
    area->pages_.reset(static_cast<char*>(std::calloc(size, 1)), std::free);
  }
  area->bytes = area->pages_.get();
  area->size = size;
  area->number = number;
  if (filled) {
    fill_pattern(area->bytes, size, number);
  }
  return worked(call(zap_map, &area->map, area->bytes, size, access)) ? area : nullptr;
}

Area::~Area() {
  if (map == nullptr) {
    return;
  }
  require(worked(call(zap_unmap, map)), "4: an unmap cannot fail");
  require(std::memchr(bytes, kPoison, size) == nullptr,
          "4: nothing reads memory that has been unmapped");
  std::memset(bytes, kPoison, size);
  const std::lock_guard lock(graveyard.mutex);
  graveyard.graves.emplace_back(std::move(pages_), size);
  graveyard.keep_only(100);
}

void Area::bury_all() {
  const std::lock_guard lock(graveyard.mutex);
  graveyard.keep_only(0);
}

}  // namespace libzap::test
