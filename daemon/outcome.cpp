#include "daemon/outcome.hpp"

namespace libzap::daemon {

Outcome outcome_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return Failure(ZAP_ERR_RESOURCE, "out of memory");
  } catch (const std::exception& error) {
    return Failure(ZAP_ERR_RESOURCE, "{}", error.what());
  }
}

}  // namespace libzap::daemon
