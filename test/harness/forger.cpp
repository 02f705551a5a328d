#include "test/harness/forger.hpp"

#include <dlfcn.h>

#include <atomic>

namespace libzap::test {
namespace {

std::function<void(zap_notice&)> forgery;
std::atomic<bool> forging;

}  // namespace

Forger::Forger(std::function<void(zap_notice&)> forge) {
  forgery = std::move(forge);
  forging = true;
}

Forger::~Forger() { forging = false; }

}  // namespace libzap::test

// Plugins find this before the library's.
void zap_tp_notify(zap_link_t link, const zap_notice* notice) {
  static const auto real =
      reinterpret_cast<decltype(&zap_tp_notify)>(dlsym(RTLD_NEXT, "zap_tp_notify"));
  zap_notice copy = *notice;
  if (copy.type == ZAP_EVENT_RENDEZVOUS && libzap::test::forging) {
    libzap::test::forgery(copy);
  }
  real(link, &copy);
}
