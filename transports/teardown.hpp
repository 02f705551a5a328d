#pragma once

#include <functional>

namespace libzap {

// A driver can take a minute to destroy the queues of a link that is down, and seconds to unlock a
// large map. So this runs `urgent` on a thread of its own, and then destroys it there, with all
// that it has captured. It waits only for the call, only briefly, and not at all while an earlier
// one is overdue. The queues must have been halted already. Without a thread, the caller does the
// work.
void tear_down(std::function<void()> work) noexcept;

}  // namespace libzap
