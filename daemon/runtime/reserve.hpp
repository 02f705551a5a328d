// Memory that is kept back for when the system refuses more. The first refusal spends it, and until
// it can be had again the daemon takes on nothing new. So what is under way can finish, and the
// last checkpoints can be written.
#pragma once

namespace libzap::daemon::reserve {

// Sets the reserve aside, and makes `new` and the main loop draw on it.
void install();

// Throws Failure unless the reserve is there, or can be set aside again.
void require();

}  // namespace libzap::daemon::reserve
