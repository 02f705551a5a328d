#pragma once

#include <string_view>

namespace libzap::daemon {

// Sends a state such as "READY=1" to the service manager that NOTIFY_SOCKET names, if there is one.
// That is a single datagram, which is not worth a dependency on libsystemd.
void notify_systemd(std::string_view state);

}  // namespace libzap::daemon
