// Futures in the order in which they become ready. Include <zap/zap.hpp>.
#pragma once

#include <zap/cxx/inbox.hpp>

namespace libzap::inline v1 {

// Returns futures in the order in which they become ready. Only one thread at a time may use a
// stream, and all of its futures must belong to its group.
template <typename T>
class Stream {
 public:
  struct Entry {
    std::size_t tag;
    Future<T> future;  // the future is ready
  };

  explicit Stream(GroupRef group = {})
      : group_(group.get()), ready_(std::make_shared<detail::Inbox<Entry>>(group_, SIZE_MAX)) {}

  void add(Future<T> future, std::size_t tag = 0) {
    if (future.group() != group_) {
      throw Error(ZAP_ERR_PARAMETER, "the future is not of the stream's group");
    }
    future.then([ready = ready_, tag](Future<T> done) { ready->put({tag, std::move(done)}, 0); });
    ++size_;
  }

  // Returns the number of futures that next() has not yet returned.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  // Returns the next ready future, or nullopt if the stream is empty or none is ready in `time`.
  std::optional<Entry> next(std::chrono::milliseconds time = std::chrono::milliseconds::max()) {
    if (size_ == 0) {
      return std::nullopt;
    }
    if (!coming_.valid()) {
      coming_ = ready_->take();
    }
    if (!coming_.wait_for(time)) {
      return std::nullopt;
    }
    --size_;
    return coming_.get();
  }

 private:
  zap_group_t group_;
  std::shared_ptr<detail::Inbox<Entry>> ready_;
  Future<Entry> coming_;
  std::size_t size_ = 0;
};

}  // namespace libzap::inline v1
