// Owners for the library's handles. All throw Failure.
#pragma once

#include <zap/group.h>

#include <memory>
#include <string>
#include <vector>

#include "support/bytes.hpp"
#include "support/immovable.hpp"

namespace libzap::cli {

struct Release {
  void operator()(zap_addr_t address) const { zap_addr_free(address); }
  void operator()(zap_ep_t ep) const { zap_free(ep); }
  void operator()(zap_map_t map) const { zap_unmap(map); }
};

using EndpointHandle = std::unique_ptr<zap_ep, Release>;
using MapHandle = std::unique_ptr<struct zap_map, Release>;

struct Address {
  explicit Address(std::string written);

  // An endpoint of this address's transport.
  [[nodiscard]] EndpointHandle new_endpoint(zap_cb_fn_t callback, void* context,
                                            zap_group_t group = nullptr) const;

  // Whether its transport is there, and has a ZAP_CAP_ bit.
  [[nodiscard]] bool can(zap_capability capability) const;

  std::string text;
  std::unique_ptr<zap_addr, Release> handle;
};

// As zap_reject(), with as much of the reason as every transport carries.
void reject(zap_ep_t ep, std::string_view reason) noexcept;

// All are parsed before any is used, so a malformed one is never passed over.
std::vector<Address> parse_addresses(const std::vector<std::string>& texts);

// Zero-filled pages, and a map of them.
class Memory : Immovable {
 public:
  // Shared memory is from zap_alloc(), and takes a descriptor.
  enum class Kind : std::uint8_t { kPrivate, kShared };

  Memory(std::size_t size, unsigned access, Kind kind = Kind::kPrivate);

  [[nodiscard]] MutableBytes bytes() const { return {pages_.get(), pages_.get_deleter().size}; }
  [[nodiscard]] zap_map_t map() const { return map_.get(); }
  void unmap() { map_.reset(); }

 private:
  struct Unmap {
    std::size_t size;
    Kind kind;
    void operator()(unsigned char* pages) const;
  };

  std::unique_ptr<unsigned char, Unmap> pages_;
  MapHandle map_;
};

constexpr unsigned kReadWrite = unsigned{ZAP_ACCESS_READ} | unsigned{ZAP_ACCESS_WRITE};

}  // namespace libzap::cli
