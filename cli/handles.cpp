#include "cli/handles.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "cli/program.hpp"
#include "support/units.hpp"

namespace libzap::cli {

Address::Address(std::string written) : text(std::move(written)) {
  zap_addr_t parsed = nullptr;
  check(zap_addr_parse(&parsed, text.c_str()));
  handle.reset(parsed);
}

EndpointHandle Address::new_endpoint(zap_cb_fn_t callback, void* context, zap_group_t group) const {
  zap_t transport = zap_get(zap_addr_transport(handle.get()), nullptr);
  if (transport == nullptr) {
    check(errno == ENOENT ? ZAP_ERR_PARAMETER : ZAP_ERR_TRANSPORT);
  }
  zap_ep_t ep = nullptr;
  check(zap_group_new_ep(&ep, group, transport, callback));
  zap_set_ucontext(ep, context);
  return EndpointHandle(ep);
}

bool Address::can(zap_capability capability) const {
  zap_t transport = zap_get(zap_addr_transport(handle.get()), nullptr);
  return transport != nullptr &&
         (zap_capabilities(transport) & static_cast<unsigned>(capability)) != 0;
}

void reject(zap_ep_t ep, std::string_view reason) noexcept {
  std::array<char, 140> start{};
  const std::size_t length = std::min(reason.size(), start.size());
  std::copy_n(reason.begin(), length, start.begin());
  zap_reject(ep, start.data(), length);
}

std::vector<Address> parse_addresses(const std::vector<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

Memory::Memory(std::size_t size, unsigned access, Kind kind) : pages_(nullptr, Unmap{size, kind}) {
  void* pages = nullptr;
  if (kind == Kind::kShared) {
    check(zap_alloc(&pages, size));
  } else {
    pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  }
  if (pages == MAP_FAILED) {
    const int error = errno;
    throw Failure(ZAP_ERR_RESOURCE, "cannot allocate {}: {}", format_size(size),
                  describe_errno(error));
  }
  pages_.reset(static_cast<unsigned char*>(pages));
  zap_map_t map = nullptr;
  check(zap_map(&map, pages, size, static_cast<zap_access_t>(access)));
  map_.reset(map);
}

void Memory::Unmap::operator()(unsigned char* pages) const {
  if (kind == Kind::kShared) {
    zap_dealloc(pages);
  } else {
    munmap(pages, size);
  }
}

}  // namespace libzap::cli
