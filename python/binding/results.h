// Makes the objects of simak/results.py and the exceptions of simak/errors.py.
#pragma once

#include <nanobind/nanobind.h>

#include "simak/engine.h"

namespace simak::python {

namespace nb = nanobind;

nb::object to_python(const std::string& text);
nb::object to_python(const Usage& usage);
nb::object to_python(const Delta& delta);
nb::object to_python(const Generation& result);
nb::object to_python(const Score& result);
nb::object to_python(const Comparison& result);
nb::object to_python(const std::vector<CachedWeights>& entries);
nb::object to_python(const Embedding& result);
nb::object to_python(const Relevance& result);
nb::object to_python(const Classification& result);
nb::object to_python(const Tagging& result);
nb::object to_python(const Answer& result);
nb::object to_python(const Filling& result);
nb::object to_python(const Prediction& result);
nb::object to_python(Attention result);
nb::object to_python(const Tokenization& result);
nb::object to_python(const Description& result);
nb::object to_python(const Statistics& result);
nb::object to_python(const Inspection& result);
/// Throws again what is none of simak's errors.
nb::object exception_of(const std::exception_ptr& error);

}  // namespace simak::python
