// Choosing a provider, and owners for libfabric's objects. These functions throw Failure.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>

#include <array>
#include <memory>
#include <string_view>

#include "support/owned.hpp"
#include "support/socket_address.hpp"
#include "transports/fabric/exit_gate.hpp"
#include "transports/plugin.hpp"

namespace libzap::fabric {

constexpr std::array<const char*, 2> kOptions{"provider", nullptr};

struct CloseFid {
  void operator()(auto* object) const {
    gated([&] { return fi_close(&object->fid); });
  }
};

template <typename T>
using Fid = std::unique_ptr<T, CloseFid>;

using Info = Owned<fi_info, fi_freeinfo>;
using Fabric = std::shared_ptr<fid_fabric>;

// Returns the Failure for one of libfabric's error numbers, which must be positive.
Failure fabric_failure(std::string_view what, int error);

// Throws Failure if `result`, from a call to libfabric, is an error.
void check(ssize_t result, std::string_view what);

// Calls `open(&object)`, and returns an owner for the object that it makes.
template <typename T, typename Open>
Fid<T> make(std::string_view what, const Open& open) {
  T* object = nullptr;
  check(gated([&] { return open(&object); }), what);
  return Fid<T>(object);
}

// Returns the provider that the link names, or else the first suitable one that can listen on or
// reach `address`.
Info find_provider(zap_link_t link, const SocketAddress& address, bool listening);

Fabric open_fabric(const fi_info& info);

// Implements inspect() of struct zap_transport.
void inspect(zap_finding_fn_t report, void* context);

}  // namespace libzap::fabric
