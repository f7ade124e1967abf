#pragma once

#include <deque>
#include <nlohmann/json.hpp>

#include "base/config.h"
#include "schema/dfa.h"
#include "simak/error.h"

namespace simak::schema {

/// Schemas that must all hold.
using Conjunction = std::vector<const Json*>;

enum Types : unsigned {
  null_type = 1,
  boolean_type = 2,
  integer_type = 4,
  fraction_type = 8,
  string_type = 16,
  array_type = 32,
  object_type = 64,
  any_type = 127,
};

unsigned type_of(const Json& value);
/// The keyword's value in each schema that has it.
std::vector<const Json*> keyword(const Conjunction& schemas, std::string_view name);
/// The only values that `const` and `enum` leave, if there are such keywords.
std::optional<std::vector<const Json*>> constants(const Conjunction& schemas, Budget& budget);
std::vector<std::string> required_names(const Conjunction& schemas);
/// What a member's value must meet.
Conjunction member_schemas(const Conjunction& schemas, const std::string& name, Budget& budget);

/// A JSON Schema's text. It checks keywords and takes `$ref`, `allOf`, `anyOf` and `oneOf` apart.
class Document {
 public:
  Document(std::string_view text, Budget& budget);

  [[nodiscard]] const Json& root() const { return root_; }
  /// `schemas` as a choice between conjunctions of objects, whose references and unions need no more attention.
  std::vector<Conjunction> alternatives(const Conjunction& schemas);
  [[nodiscard]] unsigned types(const Conjunction& schemas) const;
  /// Throws unless the branches of each `oneOf` seen so far exclude each other, so that it is as good as `anyOf`.
  void check_exclusive_unions();
  /// Names the place of `value` in the message.
  [[noreturn]] void fail_at(const Json& value, ErrorCode code, std::string_view problem) const;

 private:
  using Choice = std::vector<Conjunction>;
  struct ExclusiveUnion {
    const Json* where;
    std::vector<Choice> branches;
  };

  void check_keywords(const Json& schema) const;
  const Choice& expand(const Json& schema, int depth);
  [[nodiscard]] const Json& resolve(const Json& reference) const;
  Choice combine(const Choice& a, const Choice& b);
  bool disjoint(const Choice& a, const Choice& b, int depth);
  bool disjoint(const Conjunction& a, const Conjunction& b, int depth);

  Json root_;
  Budget& budget_;
  std::map<const Json*, Choice> expanded_;
  std::vector<ExclusiveUnion> unchecked_;
  std::deque<Json> implied_;
};

}  // namespace simak::schema
