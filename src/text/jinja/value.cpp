#include "text/jinja/value.h"

#include <array>

#include "base/fail.h"

namespace simak::text::jinja {
namespace {

constexpr std::size_t kIndexedFrom = 24;

}  // namespace

Text Value::text() const {
  if (!is<Text>()) fail_type("a string");
  return *as<Text>();
}

std::int64_t Value::integer() const {
  if (is<BigInteger>()) fail(ErrorCode::unsupported, "arithmetic beyond 64 bits is not supported");
  if (!is_integer()) fail_type("an integer");
  return is<bool>() ? static_cast<std::int64_t>(*as<bool>()) : *as<std::int64_t>();
}

double Value::real() const {
  if (!is_number()) fail_type("a number");
  return is<double>() ? *as<double>() : static_cast<double>(integer());
}

const Dict& Value::dict() const {
  if (!is<const Dict*>()) fail_type("a mapping");
  return **as<const Dict*>();
}

bool Value::truthy() const {
  if (const bool* flag = as<bool>()) return *flag;
  if (const Text* text = as<Text>()) return text->size() != 0;
  if (const List* list = as<List>()) return list->size != 0 || list->kind == List::Kind::generator;
  if (const Dict* dict = as_dict()) return !dict->entries().empty();
  if (is<std::int64_t>() || is<double>()) return real() != 0;
  return !is<Undefined>() && !is<None>();
}

std::string Value::describe() const {
  static constexpr std::array kTypes = {"undefined",  "none",     "a boolean", "an integer", "an integer",
                                        "a float",    "a string", "a list",    "a mapping",  "a namespace",
                                        "a function", "a macro",  "a loop"};
  static_assert(kTypes.size() == std::variant_size_v<Variant>);
  static constexpr std::array kLists = {"a list", "a tuple", "a range", "a view of a mapping", "a generator"};
  if (const auto* missing = as<Undefined>(); missing != nullptr && !missing->name.empty()) {
    return "undefined '" + std::string(missing->name) + "'";
  }
  return is<List>() ? kLists[static_cast<int>(as<List>()->kind)] : kTypes[variant_.index()];
}

void Value::fail_type(std::string_view wanted) const {
  fail(ErrorCode::bad_request, "expected {}, but found {:.80}", wanted, describe());
}

std::optional<Dict::Key> Dict::key_of(const Value& value) {
  if (const Text* text = value.as<Text>()) return text->bytes;
  if (value.is_integer()) return value.integer();
  return std::nullopt;
}

std::size_t Dict::position(const Key& key) const {
  if (!index_.empty()) {
    const auto found = index_.find(key);
    return found != index_.end() ? found->second : entries_.size();
  }
  const auto* name = std::get_if<std::string_view>(&key);
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Text* text = entries_[i].key.as<Text>();
    if (name != nullptr ? text != nullptr && text->bytes == *name : key_of(entries_[i].key) == key) return i;
  }
  return entries_.size();
}

const Value* Dict::find(std::string_view key) const {
  const std::size_t at = position(key);
  return at < entries_.size() ? &entries_[at].value : nullptr;
}

const Value* Dict::find(const Value& key) const {
  const std::optional<Key> plain = key_of(key);
  const std::size_t at = plain ? position(*plain) : entries_.size();
  return at < entries_.size() ? &entries_[at].value : nullptr;
}

void Dict::set(const Value& key, const Value& value) {
  const std::optional<Key> plain = key_of(key);
  if (!plain) fail(ErrorCode::unsupported, "{:.80} as a key is not supported", key.describe());
  if (const std::size_t at = position(*plain); at < entries_.size()) {
    entries_[at].value = value;
    return;
  }
  entries_.push_back({key, value});
  if (entries_.size() < kIndexedFrom) return;
  for (std::size_t i = index_.size(); i < entries_.size(); ++i) {
    if (const std::optional<Key> next = key_of(entries_[i].key)) index_.emplace(*next, i);
  }
}

}  // namespace simak::text::jinja
