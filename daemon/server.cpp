#include "cli/serve.hpp"
#include "daemon/modes.hpp"

namespace libzap::daemon {
namespace {

// A plain peer is sent the region's map at once, and the library serves it from there.
class PlainPeer : public cli::Service {
 public:
  explicit PlainPeer(const cli::Memory& region) : region_(region) {}

  void on_event(zap_ep_t ep, const zap_event& event) override {
    if (event.type == ZAP_EVENT_CONNECTED) {
      cli::check(zap_share(ep, region_.map(), nullptr, 0));
    }
  }

 private:
  const cli::Memory& region_;
};

}  // namespace

void run_server(std::span<const cli::Address> addresses, std::uint64_t size, bool strict) {
  const cli::Memory region(size, cli::kReadWrite, cli::Memory::Kind::kShared);
  cli::serve(addresses, strict, [&](Bytes request) {
    if (!request.empty()) {
      throw Failure(ZAP_ERR_CONNECT, "this is zapd, which takes no connect data");
    }
    return std::make_unique<PlainPeer>(region);
  });
}

}  // namespace libzap::daemon
