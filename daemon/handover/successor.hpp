#pragma once

#include <atomic>

#include "daemon/config/config.hpp"
#include "daemon/handover/handover.hpp"

namespace libzap::daemon {

// What a successor prints once its check has passed.
inline constexpr std::string_view kReadyToTakeOver = "Info: ready to take over";

// This process's own start. Call it before anything changes the environment.
Invocation own_invocation(int argc, char** argv);

// The program that is to replace this one: whatever is now at the path from which this one was
// started. Its functions throw Failure.
class Successor {
 public:
  explicit Successor(const Invocation& invocation);

  // Runs it with --check in a process of its own. This blocks until that ends, or `give_up` is set.
  void check(const HandoverWriter& rehearsal, const std::atomic<bool>& give_up) const;

  // Refuses a file that has been replaced since this object was made.
  void check_unchanged() const;

  // Runs it in this process, and so returns only by throwing. Signals stay blocked until the
  // successor calls resume_signals().
  [[noreturn]] void execute(const HandoverWriter& handover) const;
  static void block_signals();
  static void resume_signals();

 private:
  [[nodiscard]] std::vector<std::string> environment(const HandoverWriter& handover) const;
  [[nodiscard]] std::string stamp() const;

  const Invocation& invocation_;
  const std::string stamp_;
};

}  // namespace libzap::daemon
