#include "transports/stream/output.hpp"

#include <algorithm>

namespace libzap::stream {

bool Output::add(const Frame& frame, Bytes payload, zap_map_t map) {
  if (!block_) {
    block_ = borrow_block();
  }
  encode(frame, std::span(*block_).subspan(used_));
  return add_after_head(head_size(frame.type), payload, map);
}

void Output::add_framed(Bytes bytes) {
  if (!block_) {
    block_ = borrow_block();
  }
  add_after_head(0, bytes, nullptr);
}

bool Output::add_after_head(std::size_t head, Bytes payload, zap_map_t map) {
  if (payload.size() <= kLongestCopy) {
    copy_to(block_->data() + used_ + head, payload);
    used_ += payload.size();
  } else {
    if (!inserts_) {
      inserts_ = std::make_unique<std::array<Insert, kMostInserts>>();
    }
    Insert& insert = (*inserts_)[insert_count_];
    if (!insert.payload.begin(payload, map)) {
      return false;
    }
    insert.offset = used_ + head;
    insert.left = payload.size();
    ++insert_count_;
  }
  used_ += head;
  added_ += head + payload.size();
  return true;
}

std::size_t Output::write_to(Pipe& pipe) {
  std::array<iovec, 2 * kMostInserts + 1> parts;
  std::size_t count = 0;
  const auto gather = [&](Bytes bytes) {
    if (!bytes.empty()) {
      parts[count++] = {const_cast<unsigned char*>(bytes.data()), bytes.size()};
    }
  };
  const auto inserts = inserts_ ? std::span(*inserts_).first(insert_count_).subspan(inserts_sent_)
                                : std::span<Insert>();
  const auto unpin_all = [&] {
    for (Insert& insert : inserts) {
      insert.payload.unpin();
    }
  };

  std::size_t size = 0;
  try {
    std::size_t offset = sent_;
    for (Insert& insert : inserts) {
      gather(Bytes(*block_).subspan(offset, insert.offset - offset));
      gather(insert.payload.pin());
      offset = insert.offset;
    }
    gather(Bytes(*block_).subspan(offset, used_ - offset));
    size = pipe.write(std::span(parts).first(count));
  } catch (...) {
    unpin_all();
    throw;
  }
  advance(size);
  unpin_all();
  if (empty()) {
    discard();
  }
  return size;
}

void Output::advance(std::size_t count) {
  written_ += count;
  for (; inserts_sent_ < insert_count_; ++inserts_sent_) {
    Insert& insert = (*inserts_)[inserts_sent_];
    const std::size_t before = std::min(count, insert.offset - sent_);
    const std::size_t within = std::min(count - before, insert.left);
    sent_ += before;
    count -= before + within;
    insert.left -= within;
    insert.payload.consume(within);
    if (insert.left > 0) {
      return;
    }
    insert.payload.end();
  }
  sent_ += count;
}

void Output::discard() {
  for (; inserts_sent_ < insert_count_; ++inserts_sent_) {
    (*inserts_)[inserts_sent_].payload.end();
  }
  block_.reset();
  used_ = sent_ = insert_count_ = inserts_sent_ = 0;
  added_ = written_;
}

}  // namespace libzap::stream
