#pragma once

#include <functional>

namespace libzap {

// Runs `work` on a thread of its own, and then destroys it there with all that it has captured. A
// driver can take a minute to destroy the queues of a link that is down, and seconds to unlock a
// large map. The caller waits only briefly, only for the call and not the destruction, and not at
// all while an earlier job is overdue. It must have stopped the queues already. If no thread can be
// started, the caller does the work.
void tear_down(std::function<void()> work) noexcept;

}  // namespace libzap
