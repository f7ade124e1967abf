#include "schema/grammar.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "schema/document.h"
#include "schema/pattern.h"
#include "schema/scalars.h"

namespace simak::schema {
namespace {

using Shape = Grammar::Shape;

constexpr int kMaxDivisor = 1000;

std::string string_contents(const Json& text) {
  const std::string quoted = text.dump();
  return quoted.substr(1, quoted.size() - 2);
}

/// Pydantic 2.12 describes a Decimal with lookahead. This is a part of the same language without it.
std::vector<std::string> without_decimal_lookahead(const std::string& pattern) {
  constexpr std::string_view kNotOnlySigns = "^(?!^[-+.]*$)";
  if (!pattern.starts_with(kNotOnlySigns)) return {pattern};
  std::string rest = '^' + pattern.substr(kNotOnlySigns.size());
  if (const std::size_t digits = rest.find(R"((?=[\d.]{)"); digits != std::string::npos) {
    rest.replace(digits, rest.find(')', digits) + 1 - digits, R"([^\s\S])");
  }
  return {rest + '$', R"(^-?\d+(\.\d+)?$)"};
}

void read_size(const Conjunction& schemas, std::string_view min, std::string_view max, Shape& shape) {
  const auto count = [](const Json* value) -> int { return std::min<double>(value->get<double>(), kUnbounded); };
  for (const Json* value : keyword(schemas, min)) shape.min = std::max(shape.min, count(value));
  for (const Json* value : keyword(schemas, max)) shape.max = std::min(shape.max, count(value));
}

class GrammarBuilder {
 public:
  GrammarBuilder(std::string_view schema, const ByteSet& alphabet) : document_(schema, budget_), alphabet_(alphabet) {}

  Grammar build() && {
    grammar_.values.emplace_back();
    value({&document_.root()});
    while (!pending_.empty()) {
      const auto [schemas, id] = *pending_.back();
      pending_.pop_back();
      for (const Conjunction& alternative : document_.alternatives(schemas)) {
        const auto [entry, added] = shapes_.try_emplace(alternative);
        if (added) entry->second = shapes_of(alternative);
        grammar_.values[id].shapes.append_range(entry->second);
      }
    }
    document_.check_exclusive_unions();
    measure_nesting();
    return std::move(grammar_);
  }

 private:
  int value(const Conjunction& schemas) {
    budget_.spend(256 + 16 * schemas.size());
    const auto [entry, added] = values_.try_emplace(schemas, grammar_.values.size());
    if (added) {
      grammar_.values.emplace_back();
      pending_.push_back(&*entry);
    }
    return entry->second;
  }

  [[nodiscard]] bool writable(std::string_view text) const {
    return std::ranges::all_of(text, [&](unsigned char byte) { return alphabet_[byte]; });
  }

  const Dfa* keep(Dfa dfa) { return &grammar_.texts.emplace_back(trimmed(std::move(dfa), alphabet_)); }

  int add(Shape shape) {
    grammar_.shapes.push_back(std::move(shape));
    return grammar_.shapes.size() - 1;
  }

  std::vector<int> shapes_of(const Conjunction& schemas) {
    for (const Json* schema : schemas) budget_.spend(256 + 16 * schema->size());
    const unsigned types = document_.types(schemas);
    std::vector<int> shapes;
    std::vector<std::string> words;
    if ((types & string_type) != 0 && writable("\"")) shapes.push_back(add(string_shape(schemas)));
    if (const auto values = constants(schemas, budget_)) {
      const NumberRange range = number_range(schemas, types);
      for (const Json* constant : *values) {
        if ((type_of(*constant) & types & ~string_type) == 0) continue;
        if (constant->is_structured()) refuse_structure(schemas);
        if (!constant->is_number() || range.contains(constant->get<long double>())) words.push_back(constant->dump());
      }
    } else {
      if ((types & boolean_type) != 0) words = {"true", "false"};
      if ((types & null_type) != 0) words.emplace_back("null");
      if ((types & integer_type) != 0) {
        const auto [entry, added] = numbers_.try_emplace(number_range(schemas, types));
        if (added) entry->second = keep(numbers_in(entry->first, budget_));
        shapes.push_back(add({Shape::Kind::scalar, entry->second}));
      }
      if ((types & array_type) != 0 && writable("[,]")) shapes.push_back(add(array_shape(schemas)));
      if ((types & object_type) != 0 && writable("{\":,}")) shapes.push_back(add(object_shape(schemas)));
    }
    if (!words.empty()) shapes.push_back(add({Shape::Kind::scalar, literals(words)}));
    return shapes;
  }

  const Dfa* literals(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) budget_.spend(16 + text.size());
    const auto [entry, added] = literals_.try_emplace(texts);
    if (added) entry->second = keep(one_of(texts, budget_));
    return entry->second;
  }

  void refuse_structure(const Conjunction& schemas) {
    for (const char* name : {"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "properties", "required",
                             "additionalProperties", "propertyNames", "minProperties", "maxProperties"}) {
      budget_.spend(4 * schemas.size());
      if (const auto found = keyword(schemas, name); !found.empty()) {
        document_.fail_at(*found[0], ErrorCode::unsupported,
                          fmt::format("\"{}\" is not supported beside a constant array or object", name));
      }
    }
  }

  [[nodiscard]] NumberRange number_range(const Conjunction& schemas, unsigned types) const {
    NumberRange range{.whole = (types & fraction_type) == 0};
    const auto read = [&](std::string_view name, bool exclusive, std::vector<NumberRange::Bound>& bounds) {
      for (const Json* bound : keyword(schemas, name)) bounds.push_back({bound->get<long double>(), exclusive});
    };
    read("minimum", false, range.lower);
    read("exclusiveMinimum", true, range.lower);
    read("maximum", false, range.upper);
    read("exclusiveMaximum", true, range.upper);
    for (const Json* divisor : keyword(schemas, "multipleOf")) {
      if (type_of(*divisor) != integer_type || *divisor < 1 || *divisor > kMaxDivisor) {
        document_.fail_at(*divisor, ErrorCode::unsupported,
                          fmt::format("\"multipleOf\" is supported only for whole numbers from 1 to {}", kMaxDivisor));
      }
      range.divisors.push_back(divisor->get<int>());
    }
    return range;
  }

  /// The part of `text` that also matches `pattern`, which the keyword's value at `where` asks for.
  const Dfa* narrowed(const Dfa* text, const std::string& pattern, const Json& where) try {
    budget_.spend(16 * pattern.size());
    const auto [entry, added] = patterns_.try_emplace({text, pattern});
    if (added) {
      Dfa matches = matching(pattern, budget_);
      entry->second = keep(text == any_text_ ? std::move(matches) : both(*text, matches, budget_));
    }
    return entry->second;
  } catch (const Error& error) {
    document_.fail_at(where, error.code(), error.what());
  }

  Shape string_shape(const Conjunction& schemas) {
    Shape shape{Shape::Kind::string, any_text_};
    read_size(schemas, "minLength", "maxLength", shape);
    for (const Json* pattern : keyword(schemas, "pattern")) {
      for (const std::string& part : without_decimal_lookahead(*pattern))
        shape.text = narrowed(shape.text, part, *pattern);
    }
    // Only a format's common forms are known, so it gives way to constants, and to a pattern that asks for others.
    const auto values = constants(schemas, budget_);
    for (const Json* name : keyword(schemas, "format")) {
      const auto format = string_format(name->get<std::string>());
      if (!format || values) continue;
      const Dfa* text = narrowed(shape.text, format->pattern, *name);
      if (text->states[Dfa::kStart].characters_needed == kUnbounded && !keyword(schemas, "pattern").empty()) continue;
      shape.text = text;
      shape.max = std::min(shape.max, format->max_length);
    }
    if (values) {
      std::vector<std::string> texts;
      for (const Json* constant : *values) {
        if (constant->is_string() && admits(shape, *constant)) texts.push_back(string_contents(*constant));
      }
      return {Shape::Kind::string, literals(texts)};
    }
    // A count can tell when a string is long enough, but not whether a pattern lets it get there.
    if (shape.text != any_text_ && shape.min > shape.text->states[Dfa::kStart].characters_needed) {
      const std::string long_enough = fmt::format("^[\\x00-\U0010FFFF]{{{}}}", shape.min);
      shape.text = narrowed(shape.text, long_enough, *keyword(schemas, "minLength")[0]);
    }
    return shape;
  }

  bool admits(const Shape& shape, const Json& text) {
    const auto& bytes = text.get_ref<const std::string&>();
    budget_.spend(16 + bytes.size());
    const int length = std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    return length >= shape.min && length <= shape.max && shape.text->accepts(string_contents(text));
  }

  Shape array_shape(const Conjunction& schemas) {
    Shape shape{.kind = Shape::Kind::array, .rest = value(keyword(schemas, "items"))};
    read_size(schemas, "minItems", "maxItems", shape);
    for (const Json* unique : keyword(schemas, "uniqueItems")) {
      if (unique->get<bool>() && shape.max > 1) {
        document_.fail_at(*unique, ErrorCode::unsupported, "the keyword \"uniqueItems\" is not supported");
      }
    }
    std::size_t listed = 0;
    for (const Json* prefix : keyword(schemas, "prefixItems")) listed = std::max(listed, prefix->size());
    for (std::size_t i = 0; i < listed; ++i) {
      Conjunction item;
      for (const Json* schema : schemas) {
        budget_.spend(8);
        const auto prefix = schema->find("prefixItems");
        if (prefix != schema->end() && i < prefix->size()) {
          item.push_back(&(*prefix)[i]);
        } else if (schema->contains("items")) {
          item.push_back(&(*schema)["items"]);
        }
      }
      shape.members.push_back({"", value(item), std::cmp_less(i, shape.min)});
    }
    return shape;
  }

  Shape object_shape(const Conjunction& schemas) {
    Shape shape{Shape::Kind::object};
    read_size(schemas, "minProperties", "maxProperties", shape);
    std::vector<Shape> keys;
    for (const Conjunction& key : document_.alternatives(keyword(schemas, "propertyNames"))) {
      if ((document_.types(key) & string_type) != 0) keys.push_back(string_shape(key));
    }

    const std::vector<std::string> required_list = required_names(schemas);
    const std::set<std::string> required(required_list.begin(), required_list.end());
    std::set<std::string> seen;
    std::vector<std::string> listed;
    const auto list = [&](const std::string& name) {
      budget_.spend(16 + name.size());
      if (!seen.insert(name).second) return;
      const bool allowed = std::ranges::any_of(keys, [&](const Shape& key) { return admits(key, name); });
      listed.push_back(string_contents(name));
      const int member = allowed ? value(member_schemas(schemas, name, budget_)) : Grammar::kNothing;
      shape.members.push_back({'"' + listed.back() + '"', member, required.contains(name)});
    };
    const Conjunction properties = keyword(schemas, "properties");
    for (const Json* members : properties) {
      for (const auto& member : members->items()) list(member.key());
    }
    std::ranges::for_each(required_list, list);
    int still_required = required.size();
    for (Grammar::Member& member : shape.members) {
      member.required_from_here = still_required;
      still_required -= static_cast<int>(member.required);
    }
    if (std::cmp_greater(shape.min, std::max<std::size_t>(required.size(), 1))) {
      document_.fail_at(*keyword(schemas, "minProperties")[0], ErrorCode::unsupported,
                        "\"minProperties\" is supported only up to 1, or to the number of required properties");
    }

    const Conjunction others = keyword(schemas, "additionalProperties");
    if (others.empty() ? !properties.empty() : document_.alternatives(others).empty()) return shape;
    shape.rest = value(others);
    shape.rest_key = grammar_.values.size();
    grammar_.values.emplace_back();
    for (Shape& key : keys) {
      if (!listed.empty()) {
        // In any spelling, a listed name would replace that member's value.
        const Dfa canonical = both(*key.text, any_canonical_text(), budget_);
        key.text = keep(without(canonical, one_of(listed, budget_), budget_));
      }
      grammar_.values[shape.rest_key].shapes.push_back(add(key));
    }
    return shape;
  }

  [[nodiscard]] int least_nesting(const Shape& shape) const {
    if (shape.min > shape.max) return kUnbounded;
    if (shape.text != nullptr) {
      const int needed = shape.text->states[Dfa::kStart].characters_needed;
      return needed < kUnbounded && needed <= shape.max ? 0 : kUnbounded;
    }
    const auto nesting = [&](int value) { return grammar_.values[value].nesting; };
    const bool is_array = shape.kind == Shape::Kind::array;
    int deepest = 0;
    int required = 0;
    int easiest = is_array || nesting(shape.rest_key) == 0 ? nesting(shape.rest) : kUnbounded;
    for (const Grammar::Member& member : shape.members) {
      if (member.required) deepest = std::max(deepest, nesting(member.value));
      if (!is_array) easiest = std::min(easiest, nesting(member.value));
      required += static_cast<int>(member.required);
    }
    if (required < shape.min) deepest = std::max(deepest, easiest);
    return required <= shape.max && deepest < kMaxNesting ? deepest + 1 : kUnbounded;
  }

  /// Recursive shapes depend on each other, so this repeats until nothing improves.
  void measure_nesting() {
    for (bool changed = true; changed;) {
      changed = false;
      for (Shape& shape : grammar_.shapes) shape.nesting = least_nesting(shape);
      for (Grammar::Value& value : grammar_.values) {
        for (const int shape : value.shapes) {
          changed = changed || grammar_.shapes[shape].nesting < value.nesting;
          value.nesting = std::min(value.nesting, grammar_.shapes[shape].nesting);
        }
      }
    }
  }

  Budget budget_;
  Document document_;
  ByteSet alphabet_;
  Grammar grammar_;
  const Dfa* any_text_ = keep(any_text());
  std::map<Conjunction, int> values_;
  std::vector<const std::pair<const Conjunction, int>*> pending_;
  std::map<Conjunction, std::vector<int>> shapes_;
  std::map<NumberRange, const Dfa*> numbers_;
  std::map<std::vector<std::string>, const Dfa*> literals_;
  std::map<std::pair<const Dfa*, std::string>, const Dfa*> patterns_;
};

bool has_instances(const Grammar& grammar) { return grammar.values[Grammar::kRoot].nesting < kUnbounded; }

}  // namespace

void fail_unwritable(int byte) {
  const std::string name = byte < 0x80 ? "the character " + Json(std::string(1, byte)).dump()
                                       : fmt::format("a character with the byte {:#04x}", byte);
  fail(ErrorCode::unsupported, "the schema needs {}, which this model's vocabulary cannot write", name);
}

Grammar compile_grammar(std::string_view json_schema, const ByteSet& alphabet) {
  Grammar grammar = GrammarBuilder(json_schema, alphabet).build();
  if (has_instances(grammar)) return grammar;
  const auto possible_with_bytes_from = [&](int first) {
    return has_instances(GrammarBuilder(json_schema, alphabet | (~ByteSet() << first)).build());
  };
  if (alphabet.all() || !possible_with_bytes_from(0)) {
    fail(ErrorCode::bad_request, "the schema accepts no value, or none within the limits on digits and nesting");
  }
  // Bisection finds a byte that makes the difference.
  int byte = 0;
  for (int step = 128; step > 0; step /= 2) byte += possible_with_bytes_from(byte + step) ? step : 0;
  fail_unwritable(byte);
}

}  // namespace simak::schema
