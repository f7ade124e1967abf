#include "text/jinja/builtins.h"

#include <algorithm>

#include "base/fail.h"
#include "text/jinja/operators.h"

namespace simak::text::jinja {

void Call::bind(std::span<const Parameter> parameters, std::span<Value> values) {
  taken = true;
  heap.work(std::ssize(parameters) * (1 + std::ssize(named)));
  if (positional.size() > parameters.size()) {
    fail(ErrorCode::unsupported, "'{}' with {} arguments is not supported", name, positional.size());
  }
  const auto key_of = [](const Dict::Entry& entry) { return entry.key.text().bytes; };
  const auto rest = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : named) {
    if (!std::ranges::contains(rest, key_of(entry), &Parameter::name)) {
      fail(ErrorCode::unsupported, "'{}' with the argument '{:.80}' is not supported", name, key_of(entry));
    }
  }
  std::ranges::copy(positional, values.begin());
  for (std::size_t i = positional.size(); i < parameters.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (const auto given = std::ranges::find(named, parameter.name, key_of); given != named.end()) {
      values[i] = given->value;
    } else if (parameter.fallback) {
      values[i] = *parameter.fallback;
    } else {
      fail(ErrorCode::bad_request, "'{}' needs the argument '{}'", name, parameter.name);
    }
  }
}

List Call::items() const {
  const List list = iterate(heap, self);
  heap.work(list.size);
  return list;
}

Builtins::Builtins(std::string_view kind, std::initializer_list<std::pair<const std::string_view, Builtin>> builtins)
    : kind_(kind), builtins_(builtins) {}

Value Builtins::operator()(Call& call) const {
  const Heap::Level level(call.heap);
  const auto found = builtins_.find(call.name);
  if (found == builtins_.end() || found->second == nullptr) {
    fail(ErrorCode::unsupported, "the {} '{:.80}' is not supported", kind_, call.name);
  }
  const Value result = found->second(call);
  if (!call.taken) call.bind({}, {});
  return result;
}

List pairs_of(Heap& heap, const Dict& dict, List::Kind kind) {
  List pairs = heap.list(kind);
  for (const Dict::Entry& entry : dict.entries()) heap.push(pairs, heap.tuple(entry.key, entry.value));
  return pairs;
}

}  // namespace simak::text::jinja
