#include "daemon/runtime/outcome.hpp"

namespace libzap::daemon {

Failure current_failure() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const Error& error) {
    return {error.status(), "{}", error.what()};
  } catch (const std::bad_alloc&) {
    return {ZAP_ERR_RESOURCE, "out of memory"};
  } catch (const std::exception& error) {
    return {ZAP_ERR_RESOURCE, "{}", error.what()};
  }
}

Outcome outcome_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const std::exception&) {
    return current_failure();
  }
}

Task<Outcome> outcome_of(Task<> work) {
  try {
    co_await work;
    co_return std::nullopt;
  } catch (const std::exception&) {
    co_return current_failure();
  }
}

void throw_if(const Outcome& outcome) {
  if (outcome) {
    throw Failure(*outcome);
  }
}

}  // namespace libzap::daemon
