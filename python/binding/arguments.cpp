#include "arguments.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace simak::python {

WrongType::WrongType(const char* name, const char* wanted, nb::handle given)
    : WrongType(std::string(name) + ": expected " + wanted + ", not " + Py_TYPE(given.ptr())->tp_name) {}

nb::handle interned(const char* literal) {
  static std::unordered_map<const char*, PyObject*> strings;  // Under the GIL.
  PyObject*& string = strings[literal];
  if (string == nullptr) string = PyUnicode_InternFromString(literal);
  if (string == nullptr) throw nb::python_error();
  return string;
}

nb::list items_of(nb::handle given, const char* name, const char* wanted) {
  const nb::object list = nb::hasattr(given, interned("tolist")) ? given.attr("tolist")() : nb::borrow(given);
  if (!PyList_Check(list.ptr()) && !PyTuple_Check(list.ptr()) && !PyRange_Check(list.ptr())) {
    throw WrongType(name, wanted, given);
  }
  PyObject* copy = PySequence_List(list.ptr());  // Converting an item may run code that changes the original.
  if (copy == nullptr) throw nb::python_error();
  return nb::steal<nb::list>(copy);
}

nb::object integer_of(nb::handle given, const char* name) {
  nb::object integer = nb::steal(PyBool_Check(given.ptr()) ? nullptr : PyNumber_Index(given.ptr()));
  if (integer.is_valid()) return integer;
  PyErr_Clear();
  throw WrongType(name, "an int", given);
}

void convert(nb::handle given, const char* name, bool& value) {
  if (!nb::try_cast(given, value)) throw WrongType(name, "a bool", given);
}

void convert(nb::handle given, const char* name, double& value) {
  value = PyFloat_AsDouble(given.ptr());
  if (!PyErr_Occurred() && !PyBool_Check(given.ptr())) return;
  PyErr_Clear();
  throw WrongType(name, "a number", given);
}

void convert(nb::handle given, const char* name, float& value) {
  const auto wide = converted<double>(given, name);
  value = static_cast<float>(std::abs(wide) > std::numeric_limits<float>::max() ? wide * INFINITY : wide);
}

void convert(nb::handle given, const char* name, std::string& value) {
  if (!PyUnicode_Check(given.ptr())) throw WrongType(name, "a str", given);
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(given.ptr(), &size);
  if (text == nullptr) {
    PyErr_Clear();
    throw Error(ErrorCode::bad_request, std::string(name) + " is not valid Unicode: it has a lone surrogate");
  }
  value.assign(text, size);
}

void convert(nb::handle given, const char* name, Input& value) {
  if (PyUnicode_Check(given.ptr())) return convert(given, name, value.emplace<std::string>());
  convert(items_of(given, name, "a str or a list of token ids"), "a token id", value.emplace<std::vector<Token>>());
}

void convert(nb::handle given, const char* name, Precision& value) {
  value = chosen<Precision>(given, name, wire::kPrecisions);
}

void convert(nb::handle given, const char* name, DeviceKind& value) {
  value = chosen<DeviceKind>(given, name, wire::kDevices);
}

void convert(nb::handle given, const char* name, Aggregation& value) {
  value = chosen<Aggregation>(given, name, wire::kAggregations);
}

std::string json_of(nb::handle given, const char* name) {
  if (PyUnicode_Check(given.ptr())) return converted<std::string>(given, name);
  if (!PyDict_Check(given.ptr())) throw WrongType(name, "a dict or its JSON", given);
  try {
    return converted<std::string>(nb::module_::import_("json").attr("dumps")(given, nb::arg("allow_nan") = false),
                                  name);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw WrongType(std::string(name) + " cannot be written as JSON: " + nb::str(error.value()).c_str());
  }
}

std::string path_of(nb::handle given, const char* name) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(given.ptr(), static_cast<void*>(&encoded)) == 0) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
    throw WrongType(name, "a str or a path", given);
  }
  std::string path = nb::steal<nb::bytes>(encoded).c_str();
  if (path.empty()) throw Error(ErrorCode::bad_request, std::string(name) + " is empty");
  return path;
}

Fields::Fields(nb::handle dict, const char* name) : name_(name) {
  if (!PyDict_Check(dict.ptr())) throw WrongType(name, "a dict", dict);
  dict_ = nb::borrow<nb::dict>(dict);
}

nb::object Fields::take(const char* name) {
  if (dict_.empty()) return {};
  known_.push_back(name);
  PyObject* given = PyDict_GetItem(dict_.ptr(), interned(name).ptr());
  return given == Py_None ? nb::object() : nb::borrow(given);
}

nb::object Fields::require(const char* name) {
  nb::object given = take(name);
  if (!given.is_valid()) throw WrongType(std::string(name_) + " has no '" + name + "'");
  return given;
}

void Fields::finish() const {
  for (const auto [key, value] : dict_) {
    const auto name = converted<std::string>(key, "a key");
    if (value.is_none() || std::ranges::contains(known_, name)) continue;
    std::string all;
    for (const char* known : known_) all += (all.empty() ? "" : ", ") + std::string(known);
    throw WrongType(std::string(name_) + " takes no '" + name + "'" + (all.empty() ? "" : "; it takes " + all));
  }
}

}  // namespace simak::python
