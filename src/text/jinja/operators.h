#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "text/jinja/heap.h"

// Jinja's operators, with Python's meaning.

namespace simak::text::jinja {

enum class Operator {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value apply(Heap& heap, Operator op, const Value& left, const Value& right);
bool equal(Heap& heap, const Value& left, const Value& right);
std::partial_ordering compare(Heap& heap, const Value& left, const Value& right);

/// What a loop over `value` sees. It uses up a generator.
List iterate(Heap& heap, const Value& value);
std::int64_t length(Heap& heap, const Value& value);

/// `value.name`: a method if there is one, else an item.
Value get_attribute(Heap& heap, const Value& value, std::string_view name);
/// `value[key]`: an item if there is one, else a method.
Value get_item(Heap& heap, const Value& value, const Value& key);
/// `value[start:stop:step]`. A part that is left out is none.
Value get_slice(Heap& heap, const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace simak::text::jinja
