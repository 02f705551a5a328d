#include "libzap/rpc/stream.hpp"

namespace libzap::rpc {

Stream::Stream(Group* group)
    : group_(group == nullptr ? nullptr : group->shared_from_this()),
      poll_(settings_in(group).poll) {}

Stream::~Stream() {
  while (Call* call = ended_.pop()) {
    Caller::release(*call);
  }
}

void Stream::release() {
  if (references_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete this;
  }
}

void Stream::add(Call& call, void* context) {
  if (call.caller->endpoint().group() != group_.get()) {
    throw Failure(ZAP_ERR_PARAMETER, "the call's connection is not in the stream's group");
  }
  if (call.stream != nullptr) {
    throw Failure(ZAP_ERR_PARAMETER, "the call is already in a stream");
  }
  ++references_;
  ++held_;
  if (!Caller::add_to_stream(call, on_end, this, context)) {
    Group* group = group_.get();
    on_end(call);
    if (group != nullptr) {
      group->wake();  // no turn brought this about
    }
  }
}

void Stream::on_end(Call& call) {
  Stream& stream = *static_cast<Stream*>(call.stream);
  {
    const std::lock_guard lock(stream.mutex_);
    stream.ended_.push(&call);
    ++stream.ready_;
  }
  stream.signal_.notify();
  stream.release();
}

Call* Stream::next(int timeout_ms) {
  const std::unique_ptr<Stream, void (*)(Stream*)> leave(this,
                                                         [](Stream* self) { --self->waiters_; });
  ++waiters_;
  const Time deadline = deadline_after(timeout_ms);
  while (signal_.wait(group_.get(), poll_, deadline, [this] { return ready_ > 0 || held_ == 0; })) {
    // Another thread may have been quicker.
    std::unique_lock lock(mutex_);
    if (Call* call = ended_.pop()) {
      call->stream = nullptr;
      --ready_;
      const bool last = --held_ == 0;
      lock.unlock();
      if (last && waiters_ > 1) {
        signal_.notify();
        if (group_) {
          group_->wake();
        }
      }
      return call;
    }
    if (held_ == 0) {
      return nullptr;
    }
  }
  throw Failure(ZAP_ERR_TIMEOUT, "no call has ended yet");
}

}  // namespace libzap::rpc
