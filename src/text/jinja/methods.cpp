#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace simak::text::jinja {
namespace {

constexpr std::size_t kAbsent = std::string_view::npos;

template <Side From>
Value strip_method(Call& call) {
  return strip(call.heap, call.self.text(), call.bind({{"chars", None{}}})[0], From);
}

template <Side From>
Value split_method(Call& call) {
  const auto [separator, limit] = call.bind({{"sep", None{}}, {"maxsplit", -1}});
  return split(call.heap, call.self.text(), separator, limit.integer(), From);
}

template <Case To>
Value recase(Call& call) {
  return change_case(call.heap, call.self.text(), To);
}

template <Side At>
bool has_affix(Call& call, const Value& affix) {
  const std::string_view text = call.self.text().bytes;
  call.heap.scan(affix.text().size());
  return At == Side::left ? text.starts_with(affix.text().bytes) : text.ends_with(affix.text().bytes);
}

template <Side At>
Value has_any_affix(Call& call) {
  const Value affixes = call.argument("affix");
  const List* choices = affixes.as<List>();
  if (choices == nullptr || choices->kind != List::Kind::tuple) return has_affix<At>(call, affixes);
  for (const Value affix : *choices) {
    if (has_affix<At>(call, affix)) return true;
  }
  return false;
}

template <Side At>
Value remove_affix(Call& call) {
  const Text text = call.self.text();
  const Value affix = call.argument("affix");
  const std::size_t size = has_affix<At>(call, affix) ? affix.text().size() : 0;
  return At == Side::left ? text.slice(size) : text.slice(0, text.size() - size);
}

template <Side From>
Value find_method(Call& call) {
  const std::string_view text = call.self.text().bytes;
  const std::string_view part = call.argument("sub").text().bytes;
  const std::size_t at = From == Side::left ? find(call.heap, text, part) : find_last(call.heap, text, part);
  return at == kAbsent ? -1 : count_characters(call.heap, text.substr(0, at));
}

Value count_method(Call& call) {
  const Value part = call.argument("sub").text();
  if (!part.truthy()) return length(call.heap, call.self) + 1;
  return split(call.heap, call.self.text(), part, -1, Side::left).size - 1;
}

Value replace_method(Call& call) {
  const auto [old, with, count] = call.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(call.heap, call.self.text(), old.text().bytes, with.text(), count.integer());
}

Value join_method(Call& call) {
  Call filter{call.heap, "join", call.argument("iterable"), {call.self}};
  return call_filter(filter);
}

/// The argument for the field `{}`, `{1}` or `{name}`.
Value format_argument(const Call& call, std::string_view field, std::size_t& next) {
  if (field.find_first_of(":!.[") != kAbsent)
    fail(ErrorCode::unsupported, "the format '{{{:.80}}}' is not supported", field);
  std::size_t index = field.empty() ? next++ : kAbsent;
  std::from_chars(field.data(), field.data() + field.size(), index);
  if (index < call.positional.size()) return call.positional[index];
  for (const Dict::Entry& entry : call.named) {
    call.heap.scan(field.size());
    if (entry.key.text().bytes == field) return entry.value;
  }
  fail(ErrorCode::bad_request, "the format has no argument for '{{{:.80}}}'", field);
}

Value format_method(Call& call) {
  call.taken = true;
  Text rest = call.self.text();
  call.heap.scan(rest.size());
  Writer out(call.heap);
  std::size_t next = 0;
  for (std::size_t at = 0; (at = rest.bytes.find_first_of("{}")) != kAbsent;) {
    const bool doubled = rest.bytes.substr(at + 1).starts_with(rest.bytes[at]);
    const std::size_t end = doubled ? at + 1 : rest.bytes.find('}', at);
    if (end == kAbsent || end == at) fail(ErrorCode::bad_request, "the format has a brace without its partner");
    out.write(rest.slice(0, doubled ? at + 1 : at));
    if (!doubled) out.write(to_text(call.heap, format_argument(call, rest.slice(at + 1, end).bytes, next)));
    rest = rest.slice(end + 1);
  }
  out.write(rest);
  return out.finish();
}

Value get_method(Call& call) {
  const auto [key, fallback] = call.bind({{"key"}, {"default", None{}}});
  return apply(call.heap, Operator::in, key, call.self).truthy() ? *call.self.dict().find(key) : fallback;
}

template <Value Dict::Entry::* Part>
Value dict_view(Call& call) {
  List view = call.heap.list(List::Kind::dict_view);
  for (const Dict::Entry& entry : call.self.dict().entries()) call.heap.push(view, entry.*Part);
  return view;
}

Value index_method(Call& call) {
  const Value wanted = call.argument("value");
  const List items = iterate(call.heap, call.self);
  for (std::int64_t i = 0; i < items.size; ++i) {
    if (equal(call.heap, items[i], wanted)) return i;
  }
  fail(ErrorCode::bad_request, "'index' does not find the value in the list");
}

Value cycle_method(Call& call) {
  if (call.positional.empty() || !call.named.empty()) fail(ErrorCode::bad_request, "'cycle' needs values");
  call.taken = true;
  return call.positional[(*call.self.as<Loop*>())->index % call.positional.size()];
}

/// Names without a function are Python's too. They are listed so that `value.name` is defined, and calls are refused.
const Builtins* methods_of(const Value& value) {
  // clang-format off
  static const Builtins kText("string method", {
      {"strip", strip_method<Side::both>}, {"lstrip", strip_method<Side::left>}, {"rstrip", strip_method<Side::right>},
      {"split", split_method<Side::left>}, {"rsplit", split_method<Side::right>},
      {"splitlines", [](Call& c) -> Value { return split_lines(c.heap, c.self.text()); }},
      {"startswith", has_any_affix<Side::left>}, {"endswith", has_any_affix<Side::right>},
      {"removeprefix", remove_affix<Side::left>}, {"removesuffix", remove_affix<Side::right>},
      {"find", find_method<Side::left>}, {"rfind", find_method<Side::right>}, {"count", count_method},
      {"lower", recase<Case::lower>}, {"upper", recase<Case::upper>},
      {"capitalize", recase<Case::capitalized>}, {"title", recase<Case::title>},
      {"replace", replace_method}, {"join", join_method}, {"format", format_method},
      {"casefold", {}}, {"center", {}}, {"encode", {}}, {"expandtabs", {}}, {"format_map", {}}, {"index", {}},
      {"isalnum", {}}, {"isalpha", {}}, {"isascii", {}}, {"isdecimal", {}}, {"isdigit", {}}, {"isidentifier", {}},
      {"islower", {}}, {"isnumeric", {}}, {"isprintable", {}}, {"isspace", {}}, {"istitle", {}}, {"isupper", {}},
      {"ljust", {}}, {"maketrans", {}}, {"partition", {}}, {"rindex", {}}, {"rjust", {}}, {"rpartition", {}},
      {"swapcase", {}}, {"translate", {}}, {"zfill", {}}});
  static const Builtins kDict("mapping method", {
      {"get", get_method}, {"keys", dict_view<&Dict::Entry::key>}, {"values", dict_view<&Dict::Entry::value>},
      {"items", [](Call& c) -> Value { return pairs_of(c.heap, c.self.dict(), List::Kind::dict_view); }},
      {"copy", [](Call& c) { return c.self; }}, {"fromkeys", {}}});
  // clang-format on
  static const Builtins kList("list method", {{"index", index_method}, {"count", {}}, {"copy", {}}});
  static const Builtins kLoop("loop method", {{"cycle", cycle_method}, {"changed", {}}});
  if (value.is<const Dict*>()) return &kDict;
  if (value.is<Text>()) return &kText;
  if (value.is<List>()) return &kList;
  return value.is<Loop*>() ? &kLoop : nullptr;
}

}  // namespace

bool has_method(const Value& value, std::string_view name) {
  const Builtins* methods = methods_of(value);
  return methods != nullptr && methods->contains(name);
}

bool changes_value(const Value& value, std::string_view name) {
  static constexpr std::array<std::string_view, 5> kOfDict = {"clear", "pop", "popitem", "setdefault", "update"};
  static constexpr std::array<std::string_view, 8> kOfList = {"append", "clear",  "extend",  "insert",
                                                              "pop",    "remove", "reverse", "sort"};
  return (value.is<const Dict*>() && std::ranges::contains(kOfDict, name)) ||
         (value.is<List>() && std::ranges::contains(kOfList, name));
}

Value call_method(Call& call) {
  if (const Builtins* methods = methods_of(call.self)) return (*methods)(call);
  call.self.fail_type("something with methods");
}

}  // namespace simak::text::jinja
