// How the library reports: a status with this thread's last error, and the optional log.
#pragma once

#include <pthread.h>
#include <zap/transport.h>

#include <string_view>

#include "support/failure.hpp"
#include "support/immovable.hpp"

namespace libzap {

// Records `cause` for zap_last_error(), and returns `status`.
[[gnu::noinline]] zap_err_t set_error(zap_err_t status, const char* cause) noexcept;

// Throws what a plugin has just reported, unless `status` is OK.
void throw_if_failed(zap_err_t status);

void set_log_level(int level);
void log(zap_log_level level, std::string_view text) noexcept;

// Puts off pthread_cancel(), whose unwinding cannot pass through the C interface.
// Only a thread's outermost one costs anything.
class NoCancellation : Immovable {
 public:
  NoCancellation() {
    if (!in_force_) {
      outermost_ = in_force_ = true;
      pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_);
    }
  }
  ~NoCancellation() {
    if (outermost_) {
      in_force_ = false;
      pthread_setcancelstate(before_, nullptr);
    }
  }

 private:
  static inline thread_local bool in_force_ = false;
  bool outermost_ = false;
  int before_ = 0;
};

// The body of a C function.
template <typename Body>
zap_err_t guarded(const Body& body) noexcept {
  const NoCancellation no_cancellation;
  return attempt(body, set_error);
}

// Makes the exception that is being handled this thread's last error, and returns its status.
inline zap_err_t record_current_exception() noexcept {
  return attempt([] { throw; }, set_error);
}

// Puts what was tried, and on what, before the cause of a failure.
template <typename Body>
void trying_to(std::string_view verb, std::string_view target, const Body& body) {
  try {
    body();
  } catch (const Failure& failure) {
    const std::string prefix = fmt::format("cannot {} {}: ", verb, target);
    if (std::string_view(failure.what()).starts_with(prefix)) {
      throw;
    }
    throw Failure(failure.status(), "{}{}", prefix, failure.what());
  }
}

// Refuses a null argument.
template <typename T>
T* required(T* argument, const char* name) {
  if (argument == nullptr) {
    throw Failure(ZAP_ERR_PARAMETER, "{} is NULL", name);
  }
  return argument;
}

}  // namespace libzap
