// Checks and conversions that the functions of zap/region.h share.
#pragma once

#include "libzap/api/arguments.hpp"
#include "libzap/region/handle.hpp"

namespace libzap::region {

inline Client& client_of(zap_client_t client) {
  return static_cast<Client*>(required(client, "the client"))->here();
}

inline Handle& handle_of(zap_region_t region) {
  return static_cast<Handle*>(required(region, "the region"))->here();
}

inline const std::shared_ptr<Versioned>& versioned(zap_region_t region) {
  return handle_of(region).versioned();
}

template <typename T>
T block_on(zap_region_t region, Task<T> task) {
  return handle_of(region).client().block_on(std::move(task));
}

// Runs `work` and then the application's callback. `owner` keeps alive what the work uses.
inline Task<> then_call_back([[maybe_unused]] std::shared_ptr<void> owner, Task<> work,
                             zap_region_done_fn_t done, void* context) {
  zap_err_t status = ZAP_ERR_OK;
  try {
    co_await work;
  } catch (const std::exception&) {
    status = record_current_exception();
  }
  done(status, context);
}

// The body of an asynchronous call. The work runs on one of the client's I/O threads.
inline void start_async(Client& client, Task<> work, zap_region_done_fn_t done, void* context) {
  client.spawn(then_call_back(client.shared_from_this(), std::move(work),
                              required(done, "the callback"), context));
}

inline std::string name_of(const char* name) {
  check_name(required(name, "the region's name"), "a region's name");
  return name;
}

inline zap_region_version public_form(const Version& version) {
  return {version.generation,
          version.length,
          version.checksum,
          version.time_ms,
          version.flags & Version::kStale,
          {}};
}

inline void give(zap_region_version* out, const Version& version) {
  if (out != nullptr) {
    *out = public_form(version);
  }
}

}  // namespace libzap::region
