#include "python/native/module.hpp"

#include "support/units.hpp"

namespace libzap::python {
namespace {

void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(std::move(exception));
  } catch (const Error& error) {
    const py::object raised =
        py::module_::import("libzap._errors")
            .attr("from_status")(zap_err_str(error.status()), text_of(error.what()));
    PyErr_SetObject(py::type::handle_of(raised).ptr(), raised.ptr());
  }
}

void define_module(py::module_& module) {
  py::register_local_exception_translator(translate);
  module.def("version", zap_version);
  module.def("parse_size", [](const std::string& text) { return parse_size(text); });
  module.def("parse_lifetime",
             [](const std::string& text) { return parse_lifetime(text).count(); });
  py::class_<Cancellation>(module, "Cancellation")
      .def(py::init())
      .def("cancel", &Cancellation::cancel)
      .def("run", &Cancellation::run);
  define_regions(module);
  define_clients(module);
  define_rpc(module);
}

}  // namespace
}  // namespace libzap::python

PYBIND11_MODULE(_native, module) { libzap::python::define_module(module); }  // NOLINT
