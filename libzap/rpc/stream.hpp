#pragma once

#include "libzap/rpc/caller.hpp"

struct zap_rpc_stream {};

namespace libzap::rpc {

// Calls, handed back in the order in which they end.
class Stream : public zap_rpc_stream, Immovable {
 public:
  explicit Stream(Group* group);

  // It takes over the application's reference, unless it throws.
  void add(Call& call, void* context);

  // Null if it has no calls. Throws Failure if none ends in time.
  Call* next(int timeout_ms);

  // It lasts until its calls have ended.
  void free() { release(); }

 private:
  ~Stream();
  static void on_end(Call& call);
  void release();

  const std::shared_ptr<Group> group_;
  const PollMode poll_;
  std::atomic<std::size_t> references_ = 1;  // and one for each call that has not ended
  std::atomic<std::size_t> held_ = 0;
  std::atomic<std::size_t> ready_ = 0;
  std::atomic<std::size_t> waiters_ = 0;
  Signal signal_;
  std::mutex mutex_;
  Chain<Call, &Call::next_in_stream> ended_;
};

}  // namespace libzap::rpc
