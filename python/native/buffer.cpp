#include "python/native/buffer.hpp"

#include <algorithm>

#include "support/failure.hpp"

namespace libzap::python {
namespace {

constexpr const char* kNotContiguous = "the array's elements must lie in C order, without gaps";

// The start of what a DLPack capsule points to, in the order that its specification gives.
struct Tensor {
  std::byte* data;
  std::int32_t device_type;
  std::int32_t device_number;
  std::int32_t dimensions;
  std::uint8_t type_code;
  std::uint8_t bits;
  std::uint16_t lanes;
  const std::int64_t* shape;
  const std::int64_t* strides;  // in elements, or null for C order
  std::uint64_t byte_offset;
};

// These are plain memory, and the memory that CUDA or ROCm has pinned.
bool is_host_memory(int device_type) {
  return device_type == 1 || device_type == 3 || device_type == 11;
}

// The bytes of a reference are no data, and overwriting them would crash the interpreter. In a
// format, the names of fields lie between colons.
bool has_references(std::string_view format) {
  bool in_name = false;
  return std::ranges::any_of(format, [&](char letter) {
    in_name = in_name != (letter == ':');
    return !in_name && letter == 'O';
  });
}

std::string type_of(const py::handle& object) { return Py_TYPE(object.ptr())->tp_name; }

}  // namespace

void Buffer::Release::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

Buffer::Buffer(const py::handle& object, Use use) {
  if (PyObject_CheckBuffer(object.ptr()) != 0) {
    take_view(object, use);
  } else if (py::hasattr(object, "__dlpack__")) {
    take_tensor(object, use);
  } else {
    throw py::type_error(fmt::format(
        "a bytes-like object, an array or a tensor is needed, not '{}'", type_of(object)));
  }
}

void Buffer::take_view(const py::handle& object, Use use) {
  view_.reset(new Py_buffer{});
  if (PyObject_GetBuffer(object.ptr(), view_.get(), PyBUF_RECORDS_RO) != 0) {
    throw py::error_already_set();
  }
  if (view_->format != nullptr && has_references(view_->format)) {
    throw Failure(ZAP_ERR_PARAMETER, "the array holds Python objects, and not their bytes");
  }
  if (PyBuffer_IsContiguous(view_.get(), 'C') == 0) {
    throw Failure(ZAP_ERR_PARAMETER, "{}", kNotContiguous);
  }
  if (use == Use::kWrite && view_->readonly != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "this '{}' is read-only", type_of(object));
  }
  bytes_ = {static_cast<std::byte*>(view_->buf), static_cast<std::size_t>(view_->len)};
}

// A capsule that keeps its name frees its tensor when it is destroyed.
void Buffer::take_tensor(const py::handle& object, Use use) {
  const auto refuse = [&](const py::object& device) {
    throw Failure(ZAP_ERR_PARAMETER,
                  "this '{}' is on the device {}, and only the host's memory can be used; copy it "
                  "there first",
                  type_of(object),
                  py::str(py::getattr(object, "device", device)).cast<std::string>());
  };
  const py::tuple device = object.attr("__dlpack_device__")();
  if (!is_host_memory(py::int_(device[0]).cast<int>())) {
    refuse(device);
  }
  // A detached torch tensor keeps its memory, even if the original is given other memory.
  capsule_ = (py::hasattr(object, "detach") ? object.attr("detach")()
                                            : py::reinterpret_borrow<py::object>(object))
                 .attr("__dlpack__")();
  if (py::hasattr(object, "is_neg") && py::bool_(object.attr("is_neg")())) {
    throw Failure(ZAP_ERR_PARAMETER, "the tensor's bytes lack its sign; use its resolve_neg()");
  }
  if (use == Use::kWrite) {
    py::module_::import("libzap._arrays").attr("note_write")(object);
  }
  const auto* tensor = static_cast<const Tensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
  if (tensor == nullptr) {
    throw py::error_already_set();
  }
  std::int64_t elements = 1;
  bool contiguous = true;
  for (std::int32_t axis = tensor->dimensions; axis-- > 0; elements *= tensor->shape[axis]) {
    contiguous = contiguous && (tensor->strides == nullptr || tensor->shape[axis] == 1 ||
                                tensor->strides[axis] == elements);
  }
  if (!is_host_memory(tensor->device_type) || (tensor->data == nullptr && elements > 0)) {
    refuse(device);
  }
  if (!contiguous && elements > 0) {
    throw Failure(ZAP_ERR_PARAMETER, "{}", kNotContiguous);
  }
  bytes_ = {tensor->data + tensor->byte_offset,
            static_cast<std::size_t>(elements * tensor->bits * tensor->lanes / 8)};
}

Batch::Batch(const py::iterable& pairs, Buffer::Use use) {
  for (const py::handle& each : pairs) {
    const py::tuple pair(py::reinterpret_borrow<py::object>(each));
    if (pair.size() != 2) {
      throw py::type_error("a range is a pair of an offset and a buffer");
    }
    const std::span<std::byte> bytes = buffers.emplace_back(pair[1], use).bytes();
    ranges.push_back({unsigned_from(pair[0], "an offset"), bytes.data(), bytes.size()});
  }
}

Batch::Batch(const py::handle& offsets, const py::handle& rows, Buffer::Use use) {
  const Buffer numbers(offsets, Buffer::Use::kRead);
  const std::span<std::byte> bytes = buffers.emplace_back(rows, use).bytes();
  const std::size_t count = numbers.bytes().size() / sizeof(std::uint64_t);
  if (count == 0 ? !bytes.empty() : bytes.size() % count != 0) {
    throw Failure(ZAP_ERR_PARAMETER, "{} bytes cannot be cut into {} equal rows", bytes.size(),
                  count);
  }
  ranges.resize(count);
  const std::size_t length = count == 0 ? 0 : bytes.size() / count;
  for (std::size_t row = 0; row < count; ++row) {
    ranges[row] = {0, bytes.data() + row * length, length};
    std::memcpy(&ranges[row].offset, &numbers.bytes()[row * sizeof(std::uint64_t)],
                sizeof(std::uint64_t));
  }
}

std::uint64_t unsigned_from(const py::handle& number, const char* what) {
  const auto integer = py::reinterpret_steal<py::object>(PyNumber_Index(number.ptr()));
  if (!integer) {
    throw py::error_already_set();
  }
  const std::uint64_t value = PyLong_AsUnsignedLongLong(integer.ptr());
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    throw Failure(ZAP_ERR_PARAMETER, "{} must be from 0 to 2**64 - 1", what);
  }
  return value;
}

py::bytes new_bytes(std::size_t size, std::span<std::byte>& room) {
  auto bytes = py::reinterpret_steal<py::bytes>(
      PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!bytes) {
    throw py::error_already_set();
  }
  room = {reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr())), size};
  return bytes;
}

}  // namespace libzap::python
