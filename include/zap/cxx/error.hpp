// The exception that the C++ interface throws. Include <zap/zap.hpp>.
#pragma once

#include <zap/zap.h>

#include <stdexcept>
#include <string>

namespace libzap::inline v1 {

class Error : public std::runtime_error {
 public:
  Error(zap_err_t status, const std::string& cause) : std::runtime_error(cause), status_(status) {}
  [[nodiscard]] zap_err_t status() const noexcept { return status_; }

 private:
  zap_err_t status_;
};

}  // namespace libzap::inline v1
