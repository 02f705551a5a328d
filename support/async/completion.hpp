#pragma once

#include <zap/ext.h>

#include "support/async/event.hpp"
#include "support/failure.hpp"

namespace libzap {

// The outcome of an operation that ends in a callback, for a coroutine to wait for. It must stay
// alive from the start of the operation until wait() has ended.
class Completion : Immovable {
 public:
  Completion() { ended_.set(); }

  // Calls `submit(this)`, which starts the operation or returns the status of its refusal.
  template <typename Submit>
  void start(const Submit& submit) {
    ended_.reset();
    if (const zap_err_t refusal = submit(this); refusal != ZAP_ERR_OK) {
      on_done(refusal, this);
    }
  }

  // The operation's callback. It takes the cause of a failure from zap_last_error().
  static void on_done(zap_err_t status, void* self) noexcept {
    Completion& completion = *static_cast<Completion*>(self);
    completion.status_ = status;
    if (status != ZAP_ERR_OK) {
      keep_cause(completion.cause_, zap_last_error());
    }
    completion.ended_.set();
  }

  // The wait ends at once if no operation is under way.
  Event::Wait wait() { return ended_.wait(); }
  Event::Wait wait_or_interrupt() { return ended_.wait_or_interrupt(); }
  [[nodiscard]] const Event& ended() const { return ended_; }

  // Throws Failure if the last operation failed.
  void check() const {
    if (status_ != ZAP_ERR_OK) {
      throw Failure(status_, "{}", cause_);
    }
  }

 private:
  Event ended_;
  zap_err_t status_ = ZAP_ERR_OK;
  std::string cause_;
};

// Runs one operation to its end. `submit` is as for Completion::start().
template <typename Submit>
Task<> complete(const Submit& submit) {
  Completion completion;
  completion.start(submit);
  co_await completion.wait();
  completion.check();
}

}  // namespace libzap
