// What a member tells the others about itself.
#pragma once

#include "daemon/peers/listeners.hpp"

namespace libzap::daemon {

// The addresses at which others reach the listeners. This blocks while it looks etcd's host up.
std::vector<std::string> addresses_to_advertise(const Listeners& listeners,
                                                const ClusterConfig& config);

// A hash of all in the configuration that decides who may do what.
std::string digest_of_rights(const Config& config);

}  // namespace libzap::daemon
