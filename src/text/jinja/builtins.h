#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "simak/error.h"
#include "text/jinja/heap.h"

// Filters, tests, methods and global functions.

namespace simak::text::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;
};

struct Call {
  Heap& heap;
  std::string_view name;
  Value self;  ///< What is filtered or tested, or whose method this is.
  std::vector<Value> positional;
  std::vector<Dict::Entry> named;
  bool taken = false;  ///< Whether the callee has dealt with the arguments. If not, there must be none.

  /// The arguments in the order of `parameters`.
  template <std::size_t N>
  std::array<Value, N> bind(const Parameter (&parameters)[N]) {  // NOLINT(*-avoid-c-arrays): deduced from braces.
    std::array<Value, N> values;
    bind(parameters, values);
    return values;
  }
  void bind(std::span<const Parameter> parameters, std::span<Value> values);
  /// The one argument.
  Value argument(std::string_view parameter) { return bind({Parameter{parameter}})[0]; }
  /// What a loop over `self` sees, counted as work.
  [[nodiscard]] List items() const;
};

using Builtin = Value (*)(Call&);

/// The builtins of one kind, by name.
class Builtins {
 public:
  Builtins(std::string_view kind, std::initializer_list<std::pair<const std::string_view, Builtin>> builtins);

  /// Refuses a name that is not among them.
  Value operator()(Call& call) const;
  [[nodiscard]] bool contains(std::string_view name) const { return builtins_.contains(name); }

 private:
  std::string_view kind_;
  std::unordered_map<std::string_view, Builtin> builtins_;
};

Value call_filter(Call& call);
bool call_test(Call& call);

/// Whether Python has such a method, be it supported here or not.
bool has_method(const Value& value, std::string_view name);
/// Whether it is a method that would change `value`. The sandbox of `transformers` hides these.
bool changes_value(const Value& value, std::string_view name);
Value call_method(Call& call);

bool has_function(std::string_view name);
Value call_function(Call& call);

/// What `raise_exception` throws.
class Refusal : public Error {
 public:
  explicit Refusal(const std::string& message) : Error(ErrorCode::bad_request, message) {}
};

/// The (key, value) tuples of a mapping.
List pairs_of(Heap& heap, const Dict& dict, List::Kind kind);

}  // namespace simak::text::jinja
