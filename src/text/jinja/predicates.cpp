// Jinja's tests: `value is name`.

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace simak::text::jinja {
namespace {

template <class... Types>
Value is(Call& call) {
  return (call.self.is<Types>() || ...);
}

template <Operator Op>
Value relation(Call& call) {
  return apply(call.heap, Op, call.self, call.argument("other"));
}

Value has_remainder(Call& call, const Value& divisor, int remainder) {
  return equal(call.heap, apply(call.heap, Operator::modulo, call.self, divisor), remainder);
}

Value is_sequence(Call& call) {
  if (const List* list = call.self.as<List>()) return list->indexable();
  return is<Text, const Dict*, Undefined>(call);
}

Value is_same(Call& call) {
  const Value other = call.argument("other");
  if (!call.self.same_type(other)) return false;
  if (other.is<const Dict*>()) return call.self.as_dict() == other.as_dict();
  if (other.is<None>() || other.is_integer() || other.is<Namespace>()) return equal(call.heap, call.self, other);
  fail(ErrorCode::unsupported, "the test 'sameas' of {:.80} is not supported", other.describe());
}

}  // namespace

bool call_test(Call& call) {
  static const Builtins kTests("test",
                               {{"defined", [](Call& c) -> Value { return !c.self.is<Undefined>(); }},
                                {"undefined", is<Undefined>},
                                {"none", is<None>},
                                {"boolean", is<bool>},
                                {"true", [](Call& c) -> Value { return c.self.is<bool>() && c.self.truthy(); }},
                                {"false", [](Call& c) -> Value { return c.self.is<bool>() && !c.self.truthy(); }},
                                {"integer", is<std::int64_t, BigInteger>},
                                {"float", is<double>},
                                {"number", [](Call& c) -> Value { return c.self.is_number(); }},
                                {"string", is<Text>},
                                {"mapping", is<const Dict*>},
                                {"iterable", is<Text, List, const Dict*, Undefined, Loop*>},
                                {"sequence", is_sequence},
                                {"callable", is<Function, const Macro*, Undefined, Loop*>},
                                {"odd", [](Call& c) { return has_remainder(c, 2, 1); }},
                                {"even", [](Call& c) { return has_remainder(c, 2, 0); }},
                                {"divisibleby", [](Call& c) { return has_remainder(c, c.argument("num"), 0); }},
                                {"sameas", is_same},
                                {"in", relation<Operator::in>},
                                {"==", relation<Operator::equal>},
                                {"eq", relation<Operator::equal>},
                                {"equalto", relation<Operator::equal>},
                                {"!=", relation<Operator::not_equal>},
                                {"ne", relation<Operator::not_equal>},
                                {"<", relation<Operator::less>},
                                {"lt", relation<Operator::less>},
                                {"lessthan", relation<Operator::less>},
                                {"<=", relation<Operator::less_equal>},
                                {"le", relation<Operator::less_equal>},
                                {">", relation<Operator::greater>},
                                {"gt", relation<Operator::greater>},
                                {"greaterthan", relation<Operator::greater>},
                                {">=", relation<Operator::greater_equal>},
                                {"ge", relation<Operator::greater_equal>}});
  return kTests(call).truthy();
}

}  // namespace simak::text::jinja
