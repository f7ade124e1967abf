#include "schema/document.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "schema/grammar.h"

namespace simak::schema {
namespace {

constexpr std::size_t kMaxSchemaBytes = 128 << 10;
/// Finding a keyword means looking through them all.
constexpr std::size_t kMaxKeywords = 100;
constexpr int kMaxReferenceDepth = 64;
constexpr unsigned kNumber = integer_type | fraction_type;
constexpr unsigned kSchema = object_type | boolean_type;

/// The keywords that are followed or passed over, with the types that their values may have.
const std::map<std::string_view, unsigned> kKeywords = {{"$ref", string_type},
                                                        {"allOf", array_type},
                                                        {"anyOf", array_type},
                                                        {"oneOf", array_type},
                                                        {"type", string_type | array_type},
                                                        {"const", any_type},
                                                        {"enum", array_type},
                                                        {"minimum", kNumber},
                                                        {"maximum", kNumber},
                                                        {"exclusiveMinimum", kNumber},
                                                        {"exclusiveMaximum", kNumber},
                                                        {"multipleOf", kNumber},
                                                        {"minLength", integer_type},
                                                        {"maxLength", integer_type},
                                                        {"pattern", string_type},
                                                        {"format", string_type},
                                                        {"items", kSchema},
                                                        {"prefixItems", array_type},
                                                        {"minItems", integer_type},
                                                        {"maxItems", integer_type},
                                                        {"uniqueItems", boolean_type},
                                                        {"properties", object_type},
                                                        {"required", array_type},
                                                        {"additionalProperties", kSchema},
                                                        {"propertyNames", kSchema},
                                                        {"minProperties", integer_type},
                                                        {"maxProperties", integer_type}};
constexpr auto kAnnotations = std::to_array<std::string_view>(
    {"$schema", "$comment", "$defs", "definitions", "title", "description", "default", "examples", "example",
     "discriminator", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"});
const std::map<std::string_view, unsigned> kTypeNames = {
    {"null", null_type},     {"boolean", boolean_type}, {"integer", integer_type}, {"number", kNumber},
    {"string", string_type}, {"array", array_type},     {"object", object_type}};

Json parse_schema(std::string_view text) {
  if (text.size() > kMaxSchemaBytes) {
    fail(ErrorCode::unsupported, "the schema has {} bytes, and the limit is {}", text.size(), kMaxSchemaBytes);
  }
  try {
    return parse_json(text, "the schema");
  } catch (const Error& error) {
    fail(ErrorCode::bad_request, "{}", error.what());
  }
}

/// The most steps that comparing it with another value takes.
std::size_t comparison_steps(const Json& value) {
  std::size_t steps = 1 + (value.is_string() ? value.get_ref<const std::string&>().size() / 64 : 0);
  if (!value.is_structured()) return steps;
  for (const auto& item : value.items()) steps += item.key().size() / 64 + comparison_steps(item.value());
  return steps;
}

std::optional<std::string> path_to(const Json& wanted, const Json& from) {
  if (&from == &wanted) return "";
  if (!from.is_structured()) return std::nullopt;
  for (const auto& item : from.items()) {
    if (const auto rest = path_to(wanted, item.value())) return '/' + item.key() + *rest;
  }
  return std::nullopt;
}

}  // namespace

unsigned type_of(const Json& value) {
  if (value.is_number()) return std::floor(value.get<double>()) == value.get<double>() ? integer_type : fraction_type;
  return kTypeNames.at(value.type_name());
}

std::vector<const Json*> keyword(const Conjunction& schemas, std::string_view name) {
  std::vector<const Json*> values;
  for (const Json* schema : schemas) {
    if (const auto found = schema->find(name); found != schema->end()) values.push_back(&*found);
  }
  return values;
}

std::optional<std::vector<const Json*>> constants(const Conjunction& schemas, Budget& budget) {
  std::optional<std::vector<const Json*>> common;
  const auto narrow = [&](const std::vector<const Json*>& values) {
    for (const Json* value : values)
      budget.spend(1 + (common && !common->empty() ? common->size() * comparison_steps(*value) : 0));
    if (!common) {
      common = values;
      return;
    }
    std::erase_if(*common,
                  [&](const Json* a) { return std::ranges::none_of(values, [&](auto* b) { return *a == *b; }); });
  };
  for (const Json* value : keyword(schemas, "const")) narrow({value});
  for (const Json* list : keyword(schemas, "enum")) {
    std::vector<const Json*> values;
    for (const Json& value : *list) values.push_back(&value);
    narrow(values);
  }
  return common;
}

std::vector<std::string> required_names(const Conjunction& schemas) {
  std::vector<std::string> names;
  for (const Json* list : keyword(schemas, "required")) names.insert(names.end(), list->begin(), list->end());
  return names;
}

Conjunction member_schemas(const Conjunction& schemas, const std::string& name, Budget& budget) {
  Conjunction all;
  for (const Json* schema : schemas) {
    const Conjunction properties = keyword({schema}, "properties");
    budget.spend(16 + (properties.empty() ? 0 : properties[0]->size()));
    Conjunction own = keyword(properties, name);
    if (own.empty()) own = keyword({schema}, "additionalProperties");
    all.append_range(own);
  }
  return all;
}

Document::Document(std::string_view text, Budget& budget) : root_(parse_schema(text)), budget_(budget) {}

void Document::fail_at(const Json& value, ErrorCode code, std::string_view problem) const {
  fail(code, "in the schema at #{}: {}", path_to(value, root_).value_or(""), problem);
}

void Document::check_keywords(const Json& schema) const {
  if (schema.size() > kMaxKeywords)
    fail_at(schema, ErrorCode::unsupported, fmt::format("there are more than {} keywords", kMaxKeywords));
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    // Below the root, $id would change what references mean.
    if (name.starts_with("x-") || std::ranges::contains(kAnnotations, name) || (name == "$id" && &schema == &root_)) {
      continue;
    }
    const auto known = kKeywords.find(name);
    if (known == kKeywords.end()) {
      fail_at(schema, ErrorCode::unsupported, fmt::format("the keyword \"{}\" is not supported", name));
    }
    if ((type_of(value) & known->second) == 0 || (known->second == integer_type && value < 0) ||
        (name == "required" && !std::ranges::all_of(value, &Json::is_string))) {
      fail_at(value, ErrorCode::bad_request, fmt::format("this is not a valid value for \"{}\"", name));
    }
  }
}

unsigned Document::types(const Conjunction& schemas) const {
  unsigned common = any_type;
  for (const Json* names : keyword(schemas, "type")) {
    unsigned listed = 0;
    budget_.spend(4 * names->size());
    for (const Json& name : *names) {
      const auto known = kTypeNames.find(name.is_string() ? name.get<std::string>() : "");
      if (known == kTypeNames.end()) fail_at(name, ErrorCode::bad_request, name.dump() + " is not a type");
      listed |= known->second;
    }
    common &= listed;
  }
  return common;
}

const Json& Document::resolve(const Json& reference) const {
  const auto& uri = reference.get_ref<const std::string&>();
  if (uri != "#" && !uri.starts_with("#/")) {
    fail_at(reference, ErrorCode::unsupported, "only a \"$ref\" to a path in this schema, #/..., is supported");
  }
  std::string pointer;
  for (std::size_t i = 1; i < uri.size(); ++i) {
    auto byte = static_cast<unsigned char>(uri[i]);
    if (byte == '%' && i + 2 < uri.size() && std::from_chars(&uri[i + 1], &uri[i + 3], byte, 16).ptr == &uri[i + 3])
      i += 2;
    pointer += static_cast<char>(byte);
  }
  try {
    return root_.at(Json::json_pointer(pointer));
  } catch (const Json::exception&) {
    fail_at(reference, ErrorCode::bad_request, "there is nothing at " + uri);
  }
}

Document::Choice Document::combine(const Choice& a, const Choice& b) {
  if (a.size() * b.size() > kMaxAlternatives) {
    fail(ErrorCode::unsupported, "the schema gives a value more than {} alternatives through anyOf and oneOf",
         kMaxAlternatives);
  }
  Choice combined;
  for (const Conjunction& left : a) {
    for (const Conjunction& right : b) {
      budget_.spend(32 + (left.size() + 8) * (right.size() + 8));
      Conjunction& all = combined.emplace_back(left);
      std::ranges::copy_if(right, std::back_inserter(all),
                           [&](auto* part) { return !std::ranges::contains(left, part); });
    }
  }
  return combined;
}

const Document::Choice& Document::expand(const Json& schema, int depth) {
  if (const auto known = expanded_.find(&schema); known != expanded_.end()) return known->second;
  if (depth > kMaxReferenceDepth) {
    fail_at(schema, ErrorCode::bad_request,
            fmt::format("\"$ref\" and unions form a cycle, or a chain of more than {}", kMaxReferenceDepth));
  }
  if (schema.is_boolean()) return expanded_[&schema] = Choice(schema.get<bool>() ? 1 : 0);
  if (!schema.is_object()) fail_at(schema, ErrorCode::bad_request, "a schema must be an object, true or false");
  budget_.spend(8 * schema.size());
  check_keywords(schema);

  Choice choice{{&schema}};
  if (schema.contains("$ref")) choice = combine(choice, expand(resolve(schema["$ref"]), depth + 1));
  for (const Json* parts : keyword({&schema}, "allOf")) {
    for (const Json& part : *parts) choice = combine(choice, expand(part, depth + 1));
  }
  // Pydantic needs the tag even where it has a default, and only with it do the branches exclude each other.
  for (const Json* tag : keyword(keyword({&schema}, "discriminator"), "propertyName")) {
    if (!tag->is_string() || !schema.contains("oneOf")) continue;
    implied_.emplace_back()["required"].push_back(*tag);
    choice = combine(choice, {{&implied_.back()}});
  }
  for (const std::string_view name : {"anyOf", "oneOf"}) {
    if (!schema.contains(name)) continue;
    std::vector<Choice> branches;
    Choice any;
    for (const Json& branch : schema[name]) {
      const Choice& options = expand(branch, depth + 1);
      any.append_range(options);
      branches.push_back(combine(choice, options));
    }
    choice = combine(choice, any);
    if (name == "oneOf") unchecked_.push_back({&schema, std::move(branches)});
  }
  return expanded_[&schema] = std::move(choice);
}

std::vector<Conjunction> Document::alternatives(const Conjunction& schemas) {
  Choice choice(1);
  for (const Json* schema : schemas) choice = combine(choice, expand(*schema, 0));
  return choice;
}

bool Document::disjoint(const Choice& a, const Choice& b, int depth) {
  return std::ranges::all_of(a, [&](const Conjunction& left) {
    return std::ranges::all_of(b, [&](const Conjunction& right) { return disjoint(left, right, depth); });
  });
}

bool Document::disjoint(const Conjunction& a, const Conjunction& b, int depth) {
  budget_.spend(32 * (a.size() + b.size()));
  Conjunction all = a;
  all.append_range(b);
  const unsigned common = types(all);
  const auto values = constants(all, budget_);
  // Comparing arrays and objects minds the order of keys, so it cannot show that two differ.
  const auto structured = [&](const Conjunction& side) {
    const auto own = constants(side, budget_);
    return own && std::ranges::any_of(*own, &Json::is_structured);
  };
  if (values && !(structured(a) && structured(b))) {
    return std::ranges::none_of(*values, [&](const Json* value) { return (type_of(*value) & common) != 0; });
  }
  if (common != object_type || depth == 0) return common == 0;
  const std::vector<std::string> names = required_names(all);
  budget_.spend(4 * names.size());
  return std::ranges::any_of(names, [&](const std::string& name) {
    return disjoint(alternatives(member_schemas(a, name, budget_)), alternatives(member_schemas(b, name, budget_)),
                    depth - 1);
  });
}

void Document::check_exclusive_unions() {
  constexpr int kTagDepth = 1;
  while (!unchecked_.empty()) {
    const ExclusiveUnion options = std::move(unchecked_.back());
    unchecked_.pop_back();
    for (std::size_t i = 0; i < options.branches.size(); ++i) {
      budget_.spend(i);
      for (std::size_t j = 0; j < i; ++j) {
        if (disjoint(options.branches[j], options.branches[i], kTagDepth)) continue;
        fail_at(*options.where, ErrorCode::unsupported,
                fmt::format("\"oneOf\" is supported only if a type, a constant or a required tag tells its branches "
                            "apart, and none does for {} and {}: use \"anyOf\"",
                            j, i));
      }
    }
  }
}

}  // namespace simak::schema
