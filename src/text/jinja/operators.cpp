#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace simak::text::jinja {
namespace {

using Kind = List::Kind;

bool can_grow(const List& list) { return list.kind == Kind::list || list.kind == Kind::tuple; }

Value real_arithmetic(Operator op, double a, double b) {
  if (op == Operator::add) return a + b;
  if (op == Operator::subtract) return a - b;
  if (op == Operator::multiply) return a * b;
  if (op == Operator::power) return std::pow(a, b);
  if (b == 0) fail(ErrorCode::bad_request, "division by zero");
  if (op == Operator::divide) return a / b;
  // A remainder has the sign of the divisor.
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value integer_arithmetic(Heap& heap, Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 1;
  bool overflow = false;
  if (op == Operator::add) {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::subtract) {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::multiply) {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::power && b >= 0) {
    for (; b > 0 && !overflow; --b, heap.work()) overflow = __builtin_mul_overflow(result, a, &result);
  } else if (op == Operator::power || op == Operator::divide || b == 0) {
    return real_arithmetic(op, static_cast<double>(a), static_cast<double>(b));
  } else if (a == std::numeric_limits<std::int64_t>::min() && b == -1) {
    overflow = true;
  } else {
    const std::int64_t rounded_up = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    result = op == Operator::modulo ? a % b + rounded_up * b : a / b - rounded_up;
  }
  if (overflow) fail(ErrorCode::unsupported, "arithmetic beyond 64 bits is not supported");
  return result;
}

Text add_texts(Heap& heap, const Text& left, const Text& right) {
  if (!left.markup && !right.markup) return Writer::concatenate(heap, left, right);
  Text sum = Writer::concatenate(heap, escape_html(heap, left), escape_html(heap, right));
  sum.markup = true;
  return sum;
}

/// Grows `left` in place where it can, so that collecting items in a variable is linear.
List add_lists(Heap& heap, const List& left, const Value& right) {
  const List* more = right.as<List>();
  if (more == nullptr || more->kind != left.kind) right.fail_type(Value(left).describe());
  List sum = left;
  if (left.step != 1 || left.first + left.size != std::ssize(*left.items)) {
    sum = heap.list(left.kind);
    for (const Value item : left) heap.push(sum, item);
  }
  for (const Value item : *more) heap.push(sum, item);
  return sum;
}

Value repeat(Heap& heap, const Value& part, std::int64_t times) {
  const List* list = part.as<List>();
  Value sum = list != nullptr ? Value(heap.list(list->kind)) : Value(Text{.markup = part.text().markup});
  for (; times > 0; --times, heap.work()) sum = apply(heap, Operator::add, sum, part);
  return sum;
}

Value arithmetic(Heap& heap, Operator op, const Value& left, const Value& right) {
  const Text* text = left.as<Text>();
  const List* list = left.as<List>();
  if (op == Operator::add && text != nullptr) return add_texts(heap, *text, right.text());
  if (op == Operator::add && list != nullptr && can_grow(*list)) return add_lists(heap, *list, right);
  if (op == Operator::multiply && (text != nullptr || list != nullptr)) return repeat(heap, left, right.integer());
  if (op == Operator::multiply && (right.is<Text>() || right.is<List>())) return repeat(heap, right, left.integer());
  if (op == Operator::modulo && text != nullptr) {
    const List* tuple = right.as<List>();
    if (tuple != nullptr && tuple->kind == Kind::tuple) return format_percent(heap, *text, *tuple);
    List one = heap.list();
    heap.push(one, right);
    return format_percent(heap, *text, one);
  }
  if (left.is_integer() && right.is_integer()) return integer_arithmetic(heap, op, left.integer(), right.integer());
  if (!left.is_number()) left.fail_type(op == Operator::add ? "a string, a list or a number" : "a number");
  return real_arithmetic(op, left.real(), right.real());
}

const Value* find_item(Heap& heap, const Dict& dict, const Value& key) {
  if (const Text* text = key.as<Text>()) heap.scan(text->size());
  return dict.find(key);
}

bool contains(Heap& heap, const Value& container, const Value& item) {
  if (const Text* text = container.as<Text>()) return find(heap, text->bytes, item.text().bytes) != std::string::npos;
  if (const Dict* dict = container.as_dict()) return find_item(heap, *dict, item) != nullptr;
  for (const Value candidate : iterate(heap, container)) {
    if (equal(heap, candidate, item)) return true;
  }
  return false;
}

/// The first position at which two lists differ, or the size of the shorter.
std::int64_t mismatch(Heap& heap, const List& left, const List& right) {
  std::int64_t i = 0;
  while (i < left.size && i < right.size && equal(heap, left[i], right[i])) ++i;
  return i;
}

Value loop_attribute(const Loop& loop, std::string_view name) {
  if (name == "index0") return loop.index;
  if (name == "index") return loop.index + 1;
  if (name == "first") return loop.index == 0;
  if (name == "last") return !loop.has(loop.index + 1);
  if (name == "previtem" && loop.index > 0) return loop.items[loop.index - 1];
  if (name == "nextitem" && loop.has(loop.index + 1)) return loop.items[loop.index + 1];
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name != "length" && name != "revindex" && name != "revindex0") return Undefined{name};
  std::int64_t size = loop.items.size;
  while (loop.has(size)) ++size;
  return name == "length" ? size : size - loop.index - (name == "revindex0" ? 1 : 0);
}

List slice_list(const List& list, const Value& start, const Value& stop, std::int64_t step) {
  step = std::clamp(step, -list.size - 1, list.size + 1);
  const std::int64_t low = step > 0 ? 0 : -1;
  const std::int64_t high = low + list.size;
  const auto position = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? list.size : 0), low, high);
  };
  const std::int64_t first = position(start, step > 0 ? low : high);
  const std::int64_t span = position(stop, step > 0 ? high : low) - first;
  const std::int64_t size = std::max<std::int64_t>(0, (span + step - (step > 0 ? 1 : -1)) / step);
  return {list.items, size, list.first + first * list.step, size > 1 ? list.step * step : 1, list.kind};
}

}  // namespace

Value apply(Heap& heap, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::concatenate:
      return Writer::concatenate(heap, to_text(heap, left), to_text(heap, right));
    case Operator::equal:
      return equal(heap, left, right);
    case Operator::not_equal:
      return !equal(heap, left, right);
    case Operator::less:
      return compare(heap, left, right) < 0;
    case Operator::less_equal:
      return compare(heap, left, right) <= 0;
    case Operator::greater:
      return compare(heap, left, right) > 0;
    case Operator::greater_equal:
      return compare(heap, left, right) >= 0;
    case Operator::in:
      return contains(heap, right, left);
    case Operator::not_in:
      return !contains(heap, right, left);
    default:
      return arithmetic(heap, op, left, right);
  }
}

bool equal(Heap& heap, const Value& left, const Value& right) {
  const Heap::Level level(heap);
  if (left.is<BigInteger>() || right.is<BigInteger>()) {
    return equal(heap, left.same_type(right) ? Value(to_text(heap, left)) : None{}, to_text(heap, right));
  }
  if (left.is_number() && right.is_number()) return compare(heap, left, right) == 0;
  if (!left.same_type(right)) return false;
  if (const Text* text = left.as<Text>()) return text->size() == right.text().size() && compare(heap, left, right) == 0;
  if (const List* list = left.as<List>()) {
    const List& other = *right.as<List>();
    // A generator's size says nothing of what is left in it. As in Python, it equals only itself.
    if (list->kind == Kind::generator) return other.kind == Kind::generator && list->items == other.items;
    return list->kind == other.kind && list->size == other.size && mismatch(heap, *list, other) == list->size;
  }
  if (const Dict* dict = left.as_dict()) {
    if (dict == right.as_dict()) return true;
    return dict->entries().size() == right.dict().entries().size() &&
           std::ranges::all_of(dict->entries(), [&](const Dict::Entry& entry) {
             const Value* other = find_item(heap, right.dict(), entry.key);
             return other != nullptr && equal(heap, entry.value, *other);
           });
  }
  if (const auto* space = left.as<Namespace>()) return space->members == right.as<Namespace>()->members;
  if (left.is<None>() || left.is<Undefined>()) return true;
  fail(ErrorCode::unsupported, "comparing {} is not supported", left.describe());
}

std::partial_ordering compare(Heap& heap, const Value& left, const Value& right) {
  const Heap::Level level(heap);
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (const Text* text = left.as<Text>()) {
    heap.scan(std::min(text->size(), right.text().size()));
    return text->bytes <=> right.text().bytes;
  }
  if (left.is<List>() && right.is<List>() && left.as<List>()->indexable() && right.as<List>()->indexable()) {
    const List& a = *left.as<List>();
    const List& b = *right.as<List>();
    const std::int64_t i = mismatch(heap, a, b);
    return i < a.size && i < b.size ? compare(heap, a[i], b[i]) : a.size <=> b.size;
  }
  return left.real() <=> right.real();
}

List iterate(Heap& heap, const Value& value) {
  const List* list = value.as<List>();
  if (list != nullptr && list->kind != Kind::generator) return *list;
  List items = heap.list();
  if (list != nullptr) {
    items.items->swap(*list->items);
    items.size = std::ssize(*items.items);
  } else if (const Text* text = value.as<Text>()) {
    for (std::size_t at = 0, next = 0; at < text->size(); at = next) {
      next = at + character_at(text->bytes, at).size;
      heap.push(items, text->slice(at, next));
    }
  } else if (const Dict* dict = value.as_dict()) {
    for (const Dict::Entry& entry : dict->entries()) heap.push(items, entry.key);
  } else if (!value.is<Undefined>()) {
    value.fail_type("something to loop over");
  }
  return items;
}

std::int64_t length(Heap& heap, const Value& value) {
  if (const Text* text = value.as<Text>()) return count_characters(heap, text->bytes);
  if (const List* list = value.as<List>(); list != nullptr && list->kind != Kind::generator) return list->size;
  if (const Dict* dict = value.as_dict()) return std::ssize(dict->entries());
  if (!value.is<Undefined>()) value.fail_type("something with a length");
  return 0;
}

Value get_attribute(Heap& heap, const Value& value, std::string_view name) {
  if (value.is<Undefined>()) value.fail_type("something with attributes");
  heap.scan(name.size());
  if (has_method(value, name)) return Function{name, heap.keep(value)};
  if (changes_value(value, name)) return Undefined{name};
  if (const auto* loop = value.as<Loop*>()) return loop_attribute(**loop, name);
  const Dict* members = value.is<Namespace>() ? value.as<Namespace>()->members : value.as_dict();
  const Value* member = members != nullptr ? members->find(name) : nullptr;
  return member != nullptr ? *member : Undefined{name};
}

Value get_item(Heap& heap, const Value& value, const Value& key) {
  if (value.is<Undefined>()) value.fail_type("something with items");
  if (const Dict* dict = value.as_dict()) {
    if (const Value* item = find_item(heap, *dict, key)) return *item;
  }
  if (const Text* name = key.as<Text>()) return get_attribute(heap, value, name->bytes);
  if (!key.is_integer()) return {};
  const std::int64_t index = key.integer();
  if (const List* list = value.as<List>(); list != nullptr && list->indexable()) {
    if (index >= -list->size && index < list->size) return (*list)[index < 0 ? index + list->size : index];
  }
  if (const Text* text = value.as<Text>()) {
    const std::size_t at = offset_of(heap, text->bytes, index);
    const bool before_start = index < 0 && at == 0 && index < -length(heap, value);
    if (at < text->size() && !before_start) return text->slice(at, at + character_at(text->bytes, at).size);
  }
  return {};
}

Value get_slice(Heap& heap, const Value& value, const Value& start, const Value& stop, const Value& step) {
  const std::int64_t stride = step.is<None>() ? 1 : step.integer();
  if (stride == 0) fail(ErrorCode::bad_request, "the step of a slice is zero");
  if (const List* list = value.as<List>(); list != nullptr && list->indexable()) {
    return slice_list(*list, start, stop, stride);
  }
  if (!value.is<Text>()) value.fail_type("a list or a string");
  const Text text = value.text();
  if (stride == 1) {
    const std::size_t begin = start.is<None>() ? 0 : offset_of(heap, text.bytes, start.integer());
    const std::size_t end = stop.is<None>() ? text.size() : offset_of(heap, text.bytes, stop.integer());
    return text.slice(begin, std::max(begin, end));
  }
  Writer out(heap);
  for (const Value character : slice_list(iterate(heap, value), start, stop, stride)) out.write(character.text());
  return out.finish();
}

}  // namespace simak::text::jinja
