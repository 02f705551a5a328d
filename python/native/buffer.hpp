// Python's memory and numbers as the library's arguments. All of this needs the GIL, and throws.
#pragma once

#include <pybind11/pybind11.h>
#include <zap/region.h>

#include <memory>
#include <span>
#include <vector>

namespace libzap::python {

namespace py = pybind11;

// The bytes of an object with the buffer protocol or DLPack. They stay in place while this lives.
class Buffer {
 public:
  enum class Use : bool { kRead, kWrite };

  Buffer(const py::handle& object, Use use);

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Release {
    void operator()(Py_buffer* view) const;
  };

  void take_view(const py::handle& object, Use use);
  void take_tensor(const py::handle& object, Use use);

  std::span<std::byte> bytes_;
  std::unique_ptr<Py_buffer, Release> view_;
  py::object capsule_;  // of DLPack
};

// Ranges of a region, and the buffers that they lie in.
struct Batch {
  Batch(const py::iterable& pairs, Buffer::Use use);  // of an offset and a buffer

  // One range for each of the 64-bit `offsets`, with an equal share of `rows`.
  Batch(const py::handle& offsets, const py::handle& rows, Buffer::Use use);

  std::vector<Buffer> buffers;
  std::vector<zap_range> ranges;
};

// `what` is such as "an offset".
std::uint64_t unsigned_from(const py::handle& number, const char* what);

// Returns a bytes object that nobody else has yet, and sets `room` to its content.
py::bytes new_bytes(std::size_t size, std::span<std::byte>& room);

}  // namespace libzap::python
