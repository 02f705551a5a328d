#include "libzap/core/memory/item.hpp"

#include <algorithm>
#include <array>

#include "libzap/core/base/process.hpp"
#include "libzap/core/memory/map.hpp"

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

ItemPool& ItemPool::of_this_thread() {
  static thread_local ItemPool pool;
  return pool;
}

Item* ItemPool::pop() {
  --size_;
  return std::exchange(head_, head_->next_item);
}

void ItemPool::push(Item* item) {
  ++size_;
  item->next_item = std::exchange(head_, item);
}

void ItemPool::empty_when_thread_ends() {
  struct Emptier {
    ~Emptier() { delete_all(std::exchange(of_this_thread(), {}).head_); }
  };
  static thread_local const Emptier emptier;
  will_be_emptied_ = true;
}

void ItemPool::refill() {
  empty_when_thread_ends();
  if (const std::lock_guard lock(process_mutex()); depot_size > 0) {
    head_ = depot[--depot_size];
    size_ = kBatch;
    return;
  }
  while (size_ < kBatch) {
    push(new Item());
  }
}

void ItemPool::spill() {
  ItemPool batch;
  while (batch.size_ < kBatch) {
    batch.push(pop());
  }
  if (const std::lock_guard lock(process_mutex()); depot_size < depot.size()) {
    depot[depot_size++] = batch.head_;
    return;
  }
  delete_all(batch.head_);
}

Item* ItemPool::take() {
  if (size_ == 0) {
    refill();
  }
  return pop();
}

void ItemPool::give(Item* item) noexcept {
  if (item->retains_map) {
    map_of(item->map).release();
  } else if (item->event == ZAP_EVENT_RENDEZVOUS && item->map != nullptr) {
    map_of(item->map).drop_user();
  }
  if (item->buffer.capacity() > kLargestKeptBuffer) {
    item->buffer.release();
  }
  static_cast<zap_op&>(*item) = {};
  static_cast<ItemState&>(*item) = {};

  if (!will_be_emptied_) {
    empty_when_thread_ends();
  }
  push(item);
  if (size_ > 4 * kBatch) {
    spill();
  }
}

}  // namespace libzap
