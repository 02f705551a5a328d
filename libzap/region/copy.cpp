#include "libzap/region/copy.hpp"

#include "libzap/region/transfer.hpp"

namespace libzap::region {
namespace {

Hash hash_of(const zap_range& range) { return region::hash_of(bytes_at(range.buf, range.len)); }

// Two parts in the same memory would undo each other.
void check_apart(std::span<const zap_range> given) {
  std::vector<zap_range> ranges(given.begin(), given.end());
  std::erase_if(ranges, [](const zap_range& range) { return range.len == 0; });
  std::ranges::sort(ranges, {}, [](const zap_range& range) { return address_of(range.buf); });
  const auto overlap = [](const zap_range& first, const zap_range& next) {
    return first.len > address_of(next.buf) - address_of(first.buf);
  };
  if (std::ranges::adjacent_find(ranges, overlap) != ranges.end()) {
    throw Failure(ZAP_ERR_PARAMETER, "the buffers of two ranges overlap");
  }
}

}  // namespace

Failure wrong_checksum(const std::string& name, const Version& version) {
  return {ZAP_ERR_REMOTE_OPERATION,
          "generation {} of '{}' does not match its checksum; was it written after its commit?",
          version.generation, name};
}

Copy::Copy(std::span<const zap_range> ranges, unsigned flags) : Copy(MutableBytes(), flags) {
  buffer_.reset();
  constexpr std::uint64_t kLongest = std::uint64_t{1} << 47;  // no process has more memory
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    const zap_range& range = ranges[index];
    if (range.buf == nullptr && range.len > 0) {
      throw Failure(ZAP_ERR_PARAMETER, "range {}: the buffer is NULL", index);
    }
    if (!range_within(range.offset, range.len, 0, kLongest)) {
      throw Failure(ZAP_ERR_REMOTE_LEN, "range {}: {} bytes at offset {} fit in no region", index,
                    range.len, range.offset);
    }
  }
  check_apart(ranges);
  for (const zap_range& range : ranges) {
    for_each_block(range, [this](const zap_range& part) { parts_.push_back({part}); });
  }
  hashes_.resize(parts_.size());
}

void Copy::move_to(MutableBytes buffer) {
  if (!is_whole()) {
    throw Failure(ZAP_ERR_PARAMETER, "a copy of ranges cannot move");
  }
  buffer_ = buffer;
  changes_.clear();
  while (!parts_.empty() && parts_.back().range.offset + parts_.back().range.len > buffer.size()) {
    parts_.pop_back();
    hashes_.pop_back();
    version_.reset();
  }
  for (Part& part : parts_) {
    part.range.buf = &buffer[part.range.offset];
  }
}

void Copy::begin() {
  if (std::exchange(has_begun_, true) && checked_) {
    version_.reset();
    unexamined_ = true;
  }
}

bool Copy::has(const Version& version) const {
  return version_ && version_->length == version.length && version_->checksum == version.checksum;
}

void Copy::check_fit(std::uint64_t length, const std::string& name) const {
  if (buffer_ && length > buffer_->size()) {
    throw Failure(ZAP_ERR_LOCAL_LEN, "the value of '{}' has {} bytes, and the buffer {}", name,
                  length, buffer_->size());
  }
  for (const Part& part : is_whole() ? std::span<const Part>() : parts_) {
    if (part.range.offset + part.range.len > length) {
      throw Failure(ZAP_ERR_REMOTE_LEN,
                    "the copy has the byte at offset {}, and the value of '{}' has only {} bytes",
                    std::max(part.range.offset, length), name, length);
    }
  }
}

// A part whose length changes loses its hash.
void Copy::cut_buffer(std::uint64_t length) {
  const MutableBytes value = buffer_.value_or(MutableBytes()).first(length);
  hashes_.reserve(blocks_in(length));  // so that the two cannot get out of step
  parts_.resize(blocks_in(length));
  hashes_.resize(parts_.size());
  for (std::size_t block = 0; block < parts_.size(); ++block) {
    const MutableBytes bytes = block_of(value, block);
    if (parts_[block].range.len != bytes.size()) {
      hashes_[block] = {};
    }
    parts_[block].range = {block * kBlockSize, bytes.data(), bytes.size()};
  }
}

// On an I/O thread it works in slices, so that the thread's endpoints get turns.
Task<> Copy::examine(std::uint64_t length, const Client& client) {
  constexpr std::size_t kPartsPerSlice = 64;
  const Executor& executor = co_await OwnExecutor();
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    Part& part = parts_[index];
    const bool is_block = part.range.len == length_of_block(length, part.range.offset / kBlockSize);
    if (is_block || checked_) {
      const Hash now = hash_of(part.range);
      if (std::exchange(part.content, now) != now || hashes_[index] == Hash()) {
        hashes_[index] = is_block ? now : Hash();
      }
    }
    if (!executor.may_block() && (index + 1) % kPartsPerSlice == 0) {
      client.check_not_freed();
      co_await Yield();
    }
  }
}

Task<std::uint64_t> Copy::plan(const Version& version, HashList list, const Client& client) {
  version_.reset();
  if (is_whole()) {
    cut_buffer(version.length);
  }
  if (unexamined_) {
    co_await examine(version.length, client);
  }
  unexamined_ = false;
  if (blocks_in(version.length) == 1) {  // only the checksum names that block
    const bool has_it = is_whole() && checksum_of(hashes_) == version.checksum;
    list = {has_it ? hashes_.front()
                   : region::hash_of(bytes_at(&version.checksum, sizeof version.checksum))};
  }
  wanted_ = std::move(list);
  missing_.clear();
  std::uint64_t size = 0;
  for (std::size_t index = 0; index < parts_.size(); ++index) {
    if (!has_block(wanted_, parts_[index].range.offset / kBlockSize, hashes_[index])) {
      missing_.push_back(index);
      size += parts_[index].range.len;
    }
  }
  co_return size;
}

Task<> Copy::fetch(RemoteMemory& slot) {
  std::vector<zap_range> ranges;
  ranges.reserve(missing_.size());
  for (const std::size_t index : missing_) {
    ranges.push_back(parts_[index].range);
    parts_[index].changed = true;
    hashes_[index] = {};
  }
  const std::function<void(std::size_t)> on_arrival = [&](std::size_t nth) {
    moved_bytes_.store(moved_bytes_ + ranges[nth].len, std::memory_order_relaxed);
    if (is_whole() || checked_) {
      parts_[missing_[nth]].content = hash_of(ranges[nth]);
    }
    if (is_whole()) {
      hashes_[missing_[nth]] = parts_[missing_[nth]].content;
    }
  };
  co_await read_blocks(slot, ranges, on_arrival);
}

bool Copy::confirm(const Version& version) {
  if (is_whole() && checksum_of(hashes_) != version.checksum) {
    return false;
  }
  if (!is_whole() && !wanted_.empty()) {
    for (const std::size_t index : missing_) {
      hashes_[index] = wanted_[parts_[index].range.offset / kBlockSize];
    }
  }
  version_ = version;
  return true;
}

void Copy::list_changes() {
  changes_.clear();
  for (const Part& part : parts_) {
    if (part.changed) {
      append_range(changes_, part.range);
    }
  }
  for (Part& part : parts_) {  // only now, as the list may have run out of memory
    part.changed = false;
  }
}

}  // namespace libzap::region
