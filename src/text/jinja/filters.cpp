#include <algorithm>
#include <charconv>
#include <cmath>
#include <list>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace simak::text::jinja {
namespace {

using Kind = List::Kind;

Text self_text(Call& call) { return to_text(call.heap, call.self); }

/// The whole of `text` as a number, give or take white space.
template <class Number>
std::optional<Number> parse_number(Heap& heap, const Text& text) {
  heap.scan(text.size());
  std::string_view digits = strip(heap, text, None{}, Side::both).bytes;
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> to_real(Heap& heap, const Value& value) {
  if (const Text* text = value.as<Text>()) return parse_number<double>(heap, *text);
  return value.is_number() || value.is<Undefined>() ? std::optional(value.real()) : std::nullopt;
}

Value float_filter(Call& call) {
  const auto [fallback] = call.bind({{"default", 0.0}});
  const std::optional<double> real = to_real(call.heap, call.self);
  return real ? *real : fallback;
}

Value int_filter(Call& call) {
  const auto [fallback] = call.bind({{"default", 0}});
  if (call.self.is<BigInteger>()) return call.self;
  if (call.self.is_integer()) return call.self.integer();
  if (const Text* text = call.self.as<Text>()) {
    if (const auto integer = parse_number<std::int64_t>(call.heap, *text)) return *integer;
  }
  const std::optional<double> real = to_real(call.heap, call.self);
  if (!real || !std::isfinite(*real)) return fallback;
  if (std::abs(*real) >= 0x1p63) fail(ErrorCode::unsupported, "arithmetic beyond 64 bits is not supported");
  return static_cast<std::int64_t>(*real);
}

Value abs_filter(Call& call) {
  if (call.self.is<double>()) return std::abs(call.self.real());
  return apply(call.heap, Operator::multiply, call.self.integer(), call.self.integer() < 0 ? -1 : 1);
}

Value default_filter(Call& call) {
  const auto [fallback, if_false] = call.bind({{"default_value", Text{}}, {"boolean", false}});
  return call.self.is<Undefined>() || (if_false.truthy() && !call.self.truthy()) ? fallback : call.self;
}

/// A string, or a number of spaces.
Text indentation(Heap& heap, const Value& width) {
  return width.is<Text>() ? width.text() : apply(heap, Operator::multiply, Text{" "}, width).text();
}

Value indent(Call& call) {
  const auto [width, first, blank] = call.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = indentation(call.heap, width);
  const List lines = split_lines(call.heap, Writer::concatenate(call.heap, call.self.text(), {"\n"}));
  Writer out(call.heap);
  for (std::int64_t i = 0; i < lines.size; ++i) {
    if (i > 0) out.write("\n");
    if (i == 0 ? first.truthy() : blank.truthy() || lines[i].truthy()) out.write(margin);
    out.write(lines[i].text());
  }
  return out.finish();
}

Value tojson(Call& call) {
  const auto [ascii, width, separators, sort_keys] =
      call.bind({{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{.ascii = ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (!width.is<None>()) {
    style.indent = indentation(call.heap, width);
    style.item_separator = {","};
  }
  if (!separators.is<None>()) {
    style.item_separator = get_item(call.heap, separators, 0).text();
    style.key_separator = get_item(call.heap, separators, 1).text();
  }
  return to_json(call.heap, call.self, style);
}

Value replace_filter(Call& call) {
  const auto [old, with, count] = call.bind({{"old"}, {"new"}, {"count", None{}}});
  Text text = self_text(call);
  text.markup = false;
  return replace(call.heap, text, to_text(call.heap, old).bytes, to_text(call.heap, with),
                 count.is<None>() ? -1 : count.integer());
}

Value format(Call& call) {
  if (!call.named.empty()) call.bind({}, {});
  call.taken = true;
  return format_percent(call.heap, self_text(call), {&call.positional, std::ssize(call.positional)});
}

Value safe(Call& call) {
  Text text = self_text(call);
  text.markup = true;
  return text;
}

/// The part of `item` that an `attribute` argument such as "function.name" names; all of it for none.
Value follow(Heap& heap, Value item, const Value& path, const Value& fallback = None{}) {
  const auto descend = [&](const Value& key) {
    item = get_item(heap, item, key);
    if (item.is<Undefined>() && !fallback.is<None>()) item = fallback;
  };
  if (const Text* text = path.as<Text>()) {
    for (std::size_t begin = 0, end = 0; begin <= text->size(); begin = end + 1) {
      end = std::min(text->bytes.find('.', begin), text->size());
      const std::optional<std::int64_t> index = parse_number<std::int64_t>(heap, text->slice(begin, end));
      descend(index && *index >= 0 ? Value(*index) : Value(text->slice(begin, end)));
    }
  } else if (!path.is<None>()) {
    descend(path);
  }
  return item;
}

Value sort_key(Heap& heap, const Value& item, const Value& path, const Value& case_sensitive) {
  const Value key = follow(heap, item, path);
  return key.is<Text>() && !case_sensitive.truthy() ? change_case(heap, key.text(), Case::lower) : key;
}

List sorted(Heap& heap, const List& items, const Value& path, const Value& case_sensitive, bool reverse) {
  if (path.is<Text>() && find(heap, path.text().bytes, ",") != std::string_view::npos) {
    fail(ErrorCode::unsupported, "sorting by several attributes is not supported");
  }
  // A list's sort is stable, and safe when NaN makes the order inconsistent.
  std::list<Dict::Entry> keyed;
  for (const Value item : items) keyed.push_back({sort_key(heap, item, path, case_sensitive), item});
  keyed.sort([&](const Dict::Entry& a, const Dict::Entry& b) {
    return !equal(heap, a.key, b.key) && (reverse ? compare(heap, b.key, a.key) : compare(heap, a.key, b.key)) < 0;
  });
  List result = heap.list();
  for (const Dict::Entry& entry : keyed) heap.push(result, entry.value);
  return result;
}

Value sort(Call& call) {
  const auto [reverse, case_sensitive, path] =
      call.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  return sorted(call.heap, call.items(), path, case_sensitive, reverse.truthy());
}

Value dictsort(Call& call) {
  const auto [case_sensitive, by, reverse] =
      call.bind({{"case_sensitive", false}, {"by", Text{"key"}}, {"reverse", false}});
  if (by.text().bytes != "key" && by.text().bytes != "value") by.fail_type("'key' or 'value'");
  return sorted(call.heap, pairs_of(call.heap, call.self.dict(), Kind::list), by.text().bytes == "key" ? 0 : 1,
                case_sensitive, reverse.truthy());
}

Value extreme(Call& call) {
  const auto [case_sensitive, path] = call.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const List order = sorted(call.heap, call.items(), path, case_sensitive, call.name == "max");
  return order.size > 0 ? order[0] : Value();
}

Value unique(Call& call) {
  const auto [case_sensitive, path] = call.bind({{"case_sensitive", false}, {"attribute", None{}}});
  List result = call.heap.list(Kind::generator);
  Dict seen;
  for (const Value item : call.items()) {
    // The key's spelling stands for it, so that none and floats can be keys too.
    const Value key = sort_key(call.heap, item, path, case_sensitive);
    call.heap.set(seen, to_text(call.heap, call.heap.tuple(key, None{})), true);
    if (std::ssize(seen.entries()) > result.size) call.heap.push(result, item);
  }
  return result;
}

Value join(Call& call) {
  const auto [separator, path] = call.bind({{"d", Text{}}, {"attribute", None{}}});
  const Text between = to_text(call.heap, separator);
  const List items = call.items();
  Writer out(call.heap);
  for (std::int64_t i = 0; i < items.size; ++i) {
    if (i > 0) out.write(between);
    out.write(to_text(call.heap, follow(call.heap, items[i], path)));
  }
  return out.finish();
}

Value sum(Call& call) {
  auto [path, total] = call.bind({{"attribute", None{}}, {"start", 0}});
  for (const Value item : call.items()) total = apply(call.heap, Operator::add, total, follow(call.heap, item, path));
  return total;
}

/// The call of the filter or test that the positional argument `at` names, with the arguments after it.
Call inner_call(Call& call, std::size_t at, const Value& item) {
  call.heap.work(std::ssize(call.positional) + std::ssize(call.named));
  const auto name = call.positional.begin() + static_cast<std::ptrdiff_t>(at);
  return {call.heap, name->text().bytes, item, {name + 1, call.positional.end()}, call.named};
}

Value map(Call& call) {
  call.taken = true;
  List result = call.heap.list(Kind::generator);
  if (!call.self.truthy()) return result;
  for (const Value item : call.items()) {
    if (call.positional.empty()) {
      const auto [path, fallback] = call.bind({{"attribute"}, {"default", None{}}});
      call.heap.push(result, follow(call.heap, item, path, fallback));
    } else {
      Call filter = inner_call(call, 0, item);
      call.heap.push(result, call_filter(filter));
    }
  }
  return result;
}

/// select, reject, selectattr and rejectattr.
Value select(Call& call) {
  const std::size_t test_at = call.name.ends_with("attr") ? 1 : 0;
  if (call.positional.size() < test_at) fail(ErrorCode::bad_request, "'{}' needs an attribute", call.name);
  call.taken = true;
  List result = call.heap.list(Kind::generator);
  if (!call.self.truthy()) return result;
  for (const Value item : call.items()) {
    const Value subject = test_at == 1 ? follow(call.heap, item, call.positional[0]) : item;
    bool passed = subject.truthy();
    if (test_at < call.positional.size()) {
      Call test = inner_call(call, test_at, subject);
      passed = call_test(test);
    }
    if (passed == call.name.starts_with("select")) call.heap.push(result, item);
  }
  return result;
}

List collect(Heap& heap, const List& items, Kind kind) {
  List result = heap.list(kind);
  for (const Value item : items) heap.push(result, item);
  return result;
}

Value reverse(Call& call) {
  if (call.self.is<Text>()) return get_slice(call.heap, call.self, None{}, None{}, -1);
  const bool was_generator = call.self.is<List>() && call.self.as<List>()->kind == Kind::generator;
  const List result = collect(call.heap, call.items(), was_generator ? Kind::list : Kind::generator);
  std::ranges::reverse(*result.items);
  return result;
}

Value first(Call& call) {
  if (call.self.is<Text>()) return get_item(call.heap, call.self, 0);
  const List items = iterate(call.heap, call.self);
  if (items.size == 0) return {};
  if (const List* source = call.self.as<List>(); source != nullptr && source->kind == Kind::generator) {
    call.heap.allocate(items.size * sizeof(Value));
    source->items->assign(items.items->begin() + 1, items.items->end());
  }
  return items[0];
}

Value last(Call& call) {
  if (call.self.is<Text>()) return get_item(call.heap, call.self, -1);
  if (length(call.heap, call.self) == 0) return {};
  const List items = iterate(call.heap, call.self);
  return items[items.size - 1];
}

Value items(Call& call) {
  if (call.self.is<Undefined>()) return call.heap.list(Kind::generator);
  return pairs_of(call.heap, call.self.dict(), Kind::generator);
}

Value trim(Call& call) { return strip(call.heap, self_text(call), call.bind({{"chars", None{}}})[0], Side::both); }
Value length_filter(Call& call) { return length(call.heap, call.self); }
Value escape(Call& call) { return escape_html(call.heap, self_text(call)); }

template <Case To>
Value recase(Call& call) {
  return change_case(call.heap, self_text(call), To);
}

}  // namespace

Value call_filter(Call& call) {
  static const Builtins kFilters("filter",
                                 {{"abs", abs_filter},
                                  {"capitalize", recase<Case::capitalized>},
                                  {"count", length_filter},
                                  {"d", default_filter},
                                  {"default", default_filter},
                                  {"dictsort", dictsort},
                                  {"e", escape},
                                  {"escape", escape},
                                  {"first", first},
                                  {"float", float_filter},
                                  {"format", format},
                                  {"indent", indent},
                                  {"int", int_filter},
                                  {"items", items},
                                  {"join", join},
                                  {"last", last},
                                  {"length", length_filter},
                                  {"list", [](Call& c) -> Value { return collect(c.heap, c.items(), Kind::list); }},
                                  {"lower", recase<Case::lower>},
                                  {"map", map},
                                  {"max", extreme},
                                  {"min", extreme},
                                  {"reject", select},
                                  {"rejectattr", select},
                                  {"replace", replace_filter},
                                  {"reverse", reverse},
                                  {"safe", safe},
                                  {"select", select},
                                  {"selectattr", select},
                                  {"sort", sort},
                                  {"string", [](Call& c) -> Value { return self_text(c); }},
                                  {"sum", sum},
                                  {"title", recase<Case::title_words>},
                                  {"tojson", tojson},
                                  {"trim", trim},
                                  {"unique", unique},
                                  {"upper", recase<Case::upper>}});
  return kFilters(call);
}

}  // namespace simak::text::jinja
