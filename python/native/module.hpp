// The parts of libzap._native, which python/libzap/_native.pyi describes. Only the package uses it.
#pragma once

#include <pybind11/stl.h>

#include <zap/cxx/region.hpp>

#include "python/native/blocking.hpp"
#include "python/native/buffer.hpp"
#include "support/failure.hpp"

namespace libzap::python {

// An object of the library that Python can close at any time, as each call that is under way and
// each view has a share in it. The GIL guards this, and shares are given up only with the GIL.
template <typename T>
class Closable {
 public:
  Closable(std::shared_ptr<T> object, const char* kind) : object_(std::move(object)), kind_(kind) {}

  [[nodiscard]] std::shared_ptr<T> share() const {
    return object_ ? object_ : throw Failure(ZAP_ERR_PARAMETER, "the {} is closed", kind_);
  }
  [[nodiscard]] bool is_shared() const { return object_.use_count() > 1; }
  void close() { const std::shared_ptr<T> last = std::move(object_); }

 private:
  std::shared_ptr<T> object_;
  const char* kind_;
};

using Handle = Closable<Region>;

inline Handle handle_of(Region region, const char* kind) {
  return {std::make_shared<Region>(std::move(region)), kind};
}

inline py::tuple tuple_of(const RegionVersion& version) {
  return py::make_tuple(version.generation, version.length, version.checksum, version.time_ms,
                        (version.flags & ZAP_REGION_VERSION_STALE) != 0);
}

// A text from a peer need not be UTF-8.
inline py::str text_of(std::string_view text) {
  return py::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

void define_clients(py::module_& module);
void define_regions(py::module_& module);
void define_rpc(py::module_& module);

}  // namespace libzap::python
