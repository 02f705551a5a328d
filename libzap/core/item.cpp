#include "libzap/core/item.hpp"

#include <algorithm>
#include <array>

#include "libzap/core/map.hpp"
#include "libzap/core/process.hpp"

namespace libzap {
namespace {

constexpr std::size_t kBatch = 64;
constexpr std::size_t kSmallestBuffer = 128;  // so that small messages reuse any item's
constexpr std::size_t kLargestKeptBuffer = 4 * kKiB;

// Items are often made on one thread and spent on another. They travel back through the depot, in
// lists of kBatch. Under process_mutex().
std::array<Item*, 64> depot;
std::size_t depot_size = 0;

void delete_all(Item* list) {
  while (list != nullptr) {
    delete std::exchange(list, list->next_item);
  }
}

// Without a destructor, so that it still works in an exit handler.
struct Pool {
  Item* head;
  std::size_t size;

  Item* pop() {
    --size;
    return std::exchange(head, head->next_item);
  }

  void push(Item* item) {
    ++size;
    item->next_item = std::exchange(head, item);
  }

  static void empty_when_thread_ends();
  void refill();
  void spill();
};

thread_local Pool pool;

void Pool::empty_when_thread_ends() {
  struct Emptier {
    ~Emptier() { delete_all(std::exchange(pool, {}).head); }
  };
  static thread_local const Emptier emptier;
}

void Pool::refill() {
  empty_when_thread_ends();
  if (const std::lock_guard lock(process_mutex()); depot_size > 0) {
    *this = {depot[--depot_size], kBatch};
    return;
  }
  while (size < kBatch) {
    push(new Item());
  }
}

void Pool::spill() {
  Pool batch{};
  while (batch.size < kBatch) {
    batch.push(pop());
  }
  if (const std::lock_guard lock(process_mutex()); depot_size < depot.size()) {
    depot[depot_size++] = batch.head;
    return;
  }
  delete_all(batch.head);
}

}  // namespace

unsigned char* Item::room_for(std::size_t size) {
  return buffer.reserve(std::max(size, kSmallestBuffer)).data();
}

void Item::copy_in(Bytes bytes, Bytes more) {
  data = room_for(bytes.size() + more.size());
  length = bytes.size() + more.size();
  copy_to(data, bytes);
  copy_to(data + bytes.size(), more);
}

std::size_t Item::footprint() const { return sizeof(Item) + std::max(length, kSmallestBuffer); }

ItemPtr new_item() {
  Pool& mine = pool;
  if (mine.size == 0) {
    mine.refill();
  }
  return ItemPtr(mine.pop());
}

void Recycle::operator()(Item* item) const noexcept {
  if (item->map != nullptr && item->event == ZAP_EVENT_RENDEZVOUS) {
    map_of(item->map).drop_user();
  } else if (item->map != nullptr) {
    map_of(item->map).release();
  }
  Buffer kept;
  if (item->buffer.capacity() <= kLargestKeptBuffer) {
    kept = std::move(item->buffer);
  }
  *item = {};
  item->buffer = std::move(kept);

  Pool& mine = pool;
  if (mine.size == 0) {
    Pool::empty_when_thread_ends();
  }
  mine.push(item);
  if (mine.size > 4 * kBatch) {
    mine.spill();
  }
}

}  // namespace libzap
