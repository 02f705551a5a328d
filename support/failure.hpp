#pragma once

#include <fmt/core.h>
#include <zap/zap.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <zap/cxx/error.hpp>

namespace libzap {

// An Error whose message is built from a format string. It never crosses the C interface.
class Failure : public Error {
 public:
  template <typename... Args>
  [[gnu::cold, gnu::noinline]] Failure(zap_err_t status, fmt::format_string<Args...> format,
                                       Args&&... args)
      : Error(status, fmt::format(format, std::forward<Args>(args)...)) {}
};

// Returns the text of an errno value, with the remedy where there is a usual one.
[[gnu::noinline]] std::string describe_errno(int error);

// Returns a Failure that says `what` and then describes `error`, with the status that fits `error`
// best.
[[gnu::noinline]] Failure system_failure(std::string_view what, int error = errno);

// Escapes control characters, so that text from outside is safe to quote within one line.
[[gnu::noinline]] std::string printable(std::string_view text);

// Copies `cause` to `kept`. If memory is short, it stores "out of memory", which needs none.
void keep_cause(std::string& kept, std::string_view cause) noexcept;

// Runs `body` and returns ZAP_ERR_OK. If `body` throws, returns the result of `report(status,
// cause)` instead.
template <typename Body, typename Report>
zap_err_t attempt(const Body& body, const Report& report) noexcept {
  try {
    body();
    return ZAP_ERR_OK;
  } catch (const Error& error) {
    return report(error.status(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ZAP_ERR_RESOURCE, "out of memory");
  } catch (const std::exception& error) {
    return report(ZAP_ERR_RESOURCE, error.what());
  }
}

}  // namespace libzap
