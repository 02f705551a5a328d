#pragma once

#include "libzap/core/plugin/link.hpp"

namespace libzap {

// A runnable that drives one link: the common part of Listener, Arrival and Connection.
// The link's lock is taken before mutex_, and neither is held across a callback.
class LinkRunner : public Runnable {
 public:
  [[nodiscard]] bool has_link() const { return link_ != nullptr; }

 protected:
  using Runnable::Runnable;
  ~LinkRunner() = default;

  // Runs `step`, and ends the link if that fails. The caller holds the link's lock.
  template <typename Step>
  void or_end_link(const Step& step) noexcept {
    attempt(step, [&](zap_err_t status, const char* cause) {
      link_->end(status, cause);
      return status;
    });
  }

  // Takes the runnable and its link out of the thread's loop.
  void stop_link(IoThread& thread) {
    thread.remove(*this);
    const std::lock_guard lock(*link_);
    link_->stop();
  }

  // Logs the sentence that `explain` makes of the link's ending, and returns it.
  template <typename Explain>
  std::string log_ending(bool failed, const Explain& explain) noexcept {
    std::string sentence;
    if (attempt([&] { sentence = explain(link_->ending().cause); }, set_error) != ZAP_ERR_OK) {
      sentence = std::move(link_->ending().cause);
    }
    log(failed ? ZAP_LOG_WARN : ZAP_LOG_DEBUG, sentence);
    return sentence;
  }

  static constexpr const char* kClosedHere = "this side closed it";

  std::unique_ptr<Link> link_;

 private:
  void on_ready(const Watch& watch, unsigned events) override {
    {
      const std::lock_guard lock(*link_);
      if (!link_->needs_run()) {  // a callback sees its message before the next request is served
        link_->progress(watch.fd, events);
      }
    }
    schedule();
  }
};

}  // namespace libzap
