// Reads Python's values strictly, with errors that name the argument. None always means the default.
#pragma once

#include <nanobind/nanobind.h>

#include <concepts>
#include <limits>
#include <string>
#include <vector>

#include "simak/engine.h"
#include "wire/names.h"

namespace simak::python {

namespace nb = nanobind;

/// Python sees it as a TypeError too.
struct WrongType : Error {
  explicit WrongType(const std::string& message) : Error(ErrorCode::bad_request, message) {}
  WrongType(const char* name, const char* wanted, nb::handle given);
};

/// The str of a string literal, which is made once: a call names dozens.
nb::handle interned(const char* literal);

/// Of a list, a tuple, an array or a tensor.
nb::list items_of(nb::handle given, const char* name, const char* wanted = "a list");

void convert(nb::handle given, const char* name, bool& value);
void convert(nb::handle given, const char* name, double& value);
void convert(nb::handle given, const char* name, float& value);
void convert(nb::handle given, const char* name, std::string& value);
void convert(nb::handle given, const char* name, Input& value);
void convert(nb::handle given, const char* name, Precision& value);
void convert(nb::handle given, const char* name, DeviceKind& value);
void convert(nb::handle given, const char* name, Aggregation& value);
/// A string is taken to be JSON already.
std::string json_of(nb::handle given, const char* name);
/// Of a str or an os.PathLike.
std::string path_of(nb::handle given, const char* name);
nb::object integer_of(nb::handle given, const char* name);

template <std::integral T>
void convert(nb::handle given, const char* name, T& value) {
  if (nb::try_cast(integer_of(given, name), value)) return;
  throw Error(ErrorCode::bad_request, std::string(name) + " is out of range");
}

template <class T>
void convert(nb::handle given, const char* name, std::optional<T>& value);

template <class T>
void convert(nb::handle given, const char* name, std::vector<T>& values) {
  values.clear();
  for (const nb::handle item : items_of(given, name)) convert(item, name, values.emplace_back());
}

template <class T>
void convert(nb::handle given, const char* name, std::optional<T>& value) {
  convert(given, name, value.emplace());
}

template <class T>
T converted(nb::handle given, const char* name) {
  T value{};
  convert(given, name, value);
  return value;
}

template <class T>
T chosen(nb::handle given, const char* name, wire::Names<T> names) {
  const auto text = converted<std::string>(given, name);
  if (const auto value = wire::value_named(names, text)) return *value;
  throw Error(ErrorCode::bad_request,
              std::string(name) + " must be one of " + wire::joined(names, ", ") + ", not '" + text + "'");
}

/// Keyword arguments, or a dict's entries.
class Fields {
 public:
  Fields(nb::handle dict, const char* name);

  /// Not valid if it is absent or None.
  nb::object take(const char* name);
  template <class T>
  Fields& read(const char* name, T& value) {
    if (const nb::object given = take(name); given.is_valid()) convert(given, name, value);
    return *this;
  }
  nb::object require(const char* name);
  /// Fails if there is a field that was never asked for.
  void finish() const;

 private:
  nb::dict dict_;
  const char* name_;
  std::vector<const char*> known_;
};

}  // namespace simak::python
