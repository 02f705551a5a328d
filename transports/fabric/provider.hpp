// Choosing a provider, and owners for libfabric's objects. All of this throws Failure.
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

// `error` is positive.
Failure fabric_failure(std::string_view what, int error);

// For the result of one of libfabric's calls.
void check(ssize_t result, std::string_view what);

// The object that `open(&object)` makes.
template <typename T, typename Open>
Fid<T> make(std::string_view what, const Open& open) {
  T* object = nullptr;
  check(gated([&] { return open(&object); }), what);
  return Fid<T>(object);
}

// The one that the link names, else the first that suits and has a way to or from `address`.
Info find_provider(zap_link_t link, const SocketAddress& address, bool listening);

Fabric open_fabric(const fi_info& info);

// As in struct zap_transport.
void inspect(zap_finding_fn_t report, void* context);

}  // namespace libzap::fabric
