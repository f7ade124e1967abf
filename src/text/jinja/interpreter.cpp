#include "text/jinja/interpreter.h"

#include <span>
#include <utility>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/parser.h"
#include "text/jinja/print.h"

namespace simak::text::jinja {

/// The variables of the template, a macro, a captured block or one pass of a loop. An `if` has none of its own.
struct Scope {
  explicit Scope(const Scope* outer) : parent(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    for (Macro* macro : macros) macro->scope = nullptr;
  }

  const Scope* parent;
  Dict variables;
  std::vector<Macro*> macros;
};

namespace {

using Kind = Node::Kind;

enum class Flow { next, stop, skip };

class Interpreter {
 public:
  Interpreter(Heap& heap, const Dict& globals, int& line) : heap_(heap), globals_(globals), line_(line) {}

  Text capture(const Node& block, Scope& scope) {
    Writer out(heap_);
    execute(block, scope, out);
    return out.finish();
  }

 private:
  Flow execute(const Node& node, Scope& scope, Writer& out) {
    const Heap::Level level(heap_);
    line_ = node.line;
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case Kind::block:
        for (const Node& statement : children) {
          if (const Flow flow = execute(statement, scope, out); flow != Flow::next) return flow;
        }
        break;
      case Kind::branch:
        for (std::size_t i = 0; i < children.size(); i += 2) {
          if (evaluate(children[i], scope).truthy()) return execute(children[i + 1], scope, out);
        }
        break;
      case Kind::loop:
        return run_loop(node, scope, out);
      case Kind::assignment:
        assign(children[0], evaluate(children[1], scope), scope);
        break;
      case Kind::macro:
        scope.macros.push_back(heap_.macro({&node, &scope}));
        scope.variables.set(Text{node.text}, scope.macros.back());
        break;
      case Kind::stop:
        return Flow::stop;
      case Kind::skip:
        return Flow::skip;
      default:
        out.write(to_text(heap_, evaluate(node, scope)));
    }
    return Flow::next;
  }

  Flow run_loop(const Node& node, const Scope& scope, Writer& out) {
    const Node& target = node.children[0];
    const Node& condition = node.children[2];
    const List source = iterate(heap_, evaluate(node.children[1], scope));
    Loop* loop = heap_.loop();
    loop->items = source;
    std::int64_t next = 0;
    if (!condition.constant.truthy()) {
      loop->items = heap_.list();
      loop->advance = [&] {
        while (next < source.size) {
          const Value item = source[next++];
          Scope inner(&scope);
          assign(target, item, inner);
          if (!evaluate(condition, inner).truthy()) continue;
          heap_.push(loop->items, item);
          return true;
        }
        return false;
      };
    }
    // As in Jinja, `else` runs unless a pass has reached the end of the body.
    bool completed = false;
    for (std::int64_t i = 0; loop->has(i); ++i) {
      loop->index = i;
      Scope inner(&scope);
      assign(target, loop->items[i], inner);
      inner.variables.set(Text{"loop"}, loop);
      const Flow flow = execute(node.children[3], inner, out);
      if (flow == Flow::stop) break;
      completed = completed || flow == Flow::next;
    }
    loop->advance = nullptr;
    Scope inner(&scope);
    return completed ? Flow::next : execute(node.children[4], inner, out);
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    heap_.work();
    if (target.kind == Kind::variable) {
      scope.variables.set(Text{target.text}, value);
    } else if (target.kind == Kind::attribute) {
      const Value owner = evaluate(target.children[0], scope);
      if (!owner.is<Namespace>()) owner.fail_type("a namespace");
      heap_.set(*owner.as<Namespace>()->members, Text{target.text}, value);
    } else {
      const List items = iterate(heap_, value);
      if (items.size != std::ssize(target.children)) {
        fail(ErrorCode::bad_request, "{} values cannot be unpacked into {}", items.size, target.children.size());
      }
      for (std::int64_t i = 0; i < items.size; ++i) assign(target.children[i], items[i], scope);
    }
  }

  Value evaluate(const Node& node, const Scope& scope) {
    const Heap::Level level(heap_);
    const int outer_line = std::exchange(line_, node.line);
    const Value value = compute(node, scope);
    line_ = outer_line;
    return value;
  }

  Value compute(const Node& node, const Scope& scope) {
    const auto child = [&](std::size_t i) { return evaluate(node.children[i], scope); };
    switch (node.kind) {
      case Kind::string:
        return Text{node.text};
      case Kind::variable:
        return look_up(node.text, scope);
      case Kind::list:
      case Kind::tuple:
        return make_list(node, scope);
      case Kind::dict:
        return make_dict(node, scope);
      case Kind::attribute:
        return get_attribute(heap_, child(0), node.text);
      case Kind::item:
      case Kind::slice:
        return subscript(node, scope);
      case Kind::call:
        return call(node, scope);
      case Kind::filter:
      case Kind::test: {
        Call call = prepare(node.text, child(0), node, scope);
        return node.kind == Kind::filter ? call_filter(call) : call_test(call);
      }
      case Kind::sign: {
        const Value number = child(0);
        if (!number.is_number()) number.fail_type("a number");
        return apply(heap_, Operator::multiply, number, node.text == "-" ? -1 : 1);
      }
      case Kind::binary: {
        const Value left = child(0);
        return apply(heap_, node.op, left, child(1));
      }
      case Kind::comparison:
        return compare_chain(node, scope);
      case Kind::both:
      case Kind::either: {
        const Value left = child(0);
        return left.truthy() == (node.kind == Kind::both) ? child(1) : left;
      }
      case Kind::negation:
        return !child(0).truthy();
      case Kind::choice:
        return child(child(0).truthy() ? 1 : 2);
      case Kind::capture: {
        Scope inner(&scope);
        return capture(node.children[0], inner);
      }
      default:
        return node.constant;
    }
  }

  Value look_up(std::string_view name, const Scope& innermost) {
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->parent, heap_.work()) {
      if (const Value* value = scope->variables.find(name)) return *value;
    }
    if (const Value* value = globals_.find(name)) return *value;
    return has_function(name) ? Value(Function{name}) : Undefined{name};
  }

  Value make_list(const Node& node, const Scope& scope) {
    List list = heap_.list(node.kind == Kind::list ? List::Kind::list : List::Kind::tuple);
    for (const Node& item : node.children) heap_.push(list, evaluate(item, scope));
    return list;
  }

  Value make_dict(const Node& node, const Scope& scope) {
    Dict* dict = heap_.dict();
    for (std::size_t i = 0; i < node.children.size(); i += 2) {
      const Value key = evaluate(node.children[i], scope);
      heap_.set(*dict, key, evaluate(node.children[i + 1], scope));
    }
    return dict;
  }

  Value subscript(const Node& node, const Scope& scope) {
    const Value object = evaluate(node.children[0], scope);
    const Value key = evaluate(node.children[1], scope);
    if (node.kind == Kind::item) return get_item(heap_, object, key);
    const Value stop = evaluate(node.children[2], scope);
    return get_slice(heap_, object, key, stop, evaluate(node.children[3], scope));
  }

  bool compare_chain(const Node& node, const Scope& scope) {
    Value left = evaluate(node.children[0], scope);
    for (const Node& operand : std::span(node.children).subspan(1)) {
      const Value right = evaluate(operand.children[0], scope);
      if (!apply(heap_, operand.op, left, right).truthy()) return false;
      left = right;
    }
    return true;
  }

  /// Evaluates the arguments, which are the children of `node` after the first.
  Call prepare(std::string_view name, const Value& self, const Node& node, const Scope& scope) {
    Call call{heap_, name, self};
    for (const Node& argument : std::span(node.children).subspan(1)) {
      if (argument.kind == Kind::keyword) {
        call.named.push_back({Text{argument.text}, evaluate(argument.children[0], scope)});
      } else if (argument.kind != Kind::spread) {
        call.positional.push_back(evaluate(argument, scope));
      } else if (const Value spread = evaluate(argument.children[0], scope); argument.text == "*") {
        const List items = iterate(heap_, spread);
        heap_.allocate(items.size * sizeof(Value));
        for (const Value item : items) call.positional.push_back(item);
      } else {
        const std::vector<Dict::Entry>& entries = spread.dict().entries();
        heap_.allocate(entries.size() * sizeof(Dict::Entry));
        call.named.append_range(entries);
      }
    }
    return call;
  }

  Value call(const Node& node, const Scope& scope) {
    const Node& callee = node.children[0];
    if (callee.kind != Kind::attribute) return invoke(evaluate(callee, scope), node, scope);
    // A method that is called at once needs no place on the heap.
    const Value self = evaluate(callee.children[0], scope);
    if (has_method(self, callee.text)) return invoke(Function{callee.text, &self}, node, scope);
    if (changes_value(self, callee.text)) {
      fail(ErrorCode::unsupported, "the method '{}' changes its value, which a chat template may not do", callee.text);
    }
    return invoke(get_attribute(heap_, self, callee.text), node, scope);
  }

  Value invoke(const Value& callee, const Node& node, const Scope& scope) {
    if (const auto* macro = callee.as<const Macro*>()) {
      Call call = prepare((*macro)->definition->text, {}, node, scope);
      return call_macro(**macro, call);
    }
    const Function* function = callee.as<Function>();
    if (function == nullptr) callee.fail_type("a function");
    Call call = prepare(function->name, function->self != nullptr ? *function->self : Value(), node, scope);
    return function->self != nullptr ? call_method(call) : call_function(call);
  }

  Value call_macro(const Macro& macro, Call& call) {
    if (macro.scope == nullptr) {
      fail(ErrorCode::unsupported, "calling '{}' after the block that defines it is not supported", call.name);
    }
    const auto declared = std::span(macro.definition->children).subspan(1);
    // No template can make a function without a name, so this marks the arguments that were left out.
    const Value left_out = Function{};
    std::vector<Parameter> parameters;
    parameters.reserve(declared.size());
    for (const Node& parameter : declared) parameters.push_back({parameter.text, left_out});
    std::vector<Value> values(parameters.size());
    call.bind(parameters, values);

    Scope inner(macro.scope);
    for (std::size_t i = 0; i < declared.size(); ++i) {
      if (const auto* function = values[i].as<Function>(); function != nullptr && function->name.empty()) {
        const std::vector<Node>& fallback = declared[i].children;
        values[i] = fallback.empty() ? Undefined{declared[i].text} : evaluate(fallback[0], inner);
      }
      inner.variables.set(Text{declared[i].text}, values[i]);
    }
    return capture(macro.definition->children[0], inner);
  }

  Heap& heap_;
  const Dict& globals_;
  int& line_;
};

}  // namespace

Text interpret(Heap& heap, const Node& root, const Dict& variables, int& line) {
  Scope scope(nullptr);
  return Interpreter(heap, variables, line).capture(root, scope);
}

}  // namespace simak::text::jinja
