#include "module.h"

#include "results.h"

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  namespace python = simak::python;
  nanobind::set_leak_warnings(false);  // A daemon thread may hold a model at exit.
  nanobind::register_exception_translator([](const std::exception_ptr& error, void* /*payload*/) {
    const nanobind::object exception = python::exception_of(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  });
  module.attr("version") = python::to_python(std::string(simak::version()));
  module.def("cached_weights", [] { return python::to_python(python::without_gil(simak::cached_weights)); });
  module.def("clear_cached_weights", [] { python::without_gil(simak::clear_cached_weights); });
  python::bind_loading(module);
  python::bind_model(module);
  python::bind_ops(module);
}
