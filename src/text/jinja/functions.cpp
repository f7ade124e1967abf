#include <algorithm>
#include <ctime>
#include <string>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/unicode.h"

namespace simak::text::jinja {
namespace {

constexpr std::int64_t kMaxRange = 100'000;  // That of Jinja's sandbox.
constexpr std::int64_t kMaxRangeBound = std::int64_t{1} << 40;

Value range(Call& call) {
  if (call.positional.size() == 1) call.positional.insert(call.positional.begin(), 0);
  const auto arguments = call.bind({{"start"}, {"stop"}, {"step", 1}});
  for (const Value& argument : arguments) {
    if (argument.integer() < -kMaxRangeBound || argument.integer() > kMaxRangeBound) {
      fail(ErrorCode::unsupported, "a range beyond {} is not supported", kMaxRangeBound);
    }
  }
  const std::int64_t start = arguments[0].integer();
  const std::int64_t step = arguments[2].integer();
  if (step == 0) fail(ErrorCode::bad_request, "the step of a range is zero");
  const std::int64_t size = (arguments[1].integer() - start + step - (step > 0 ? 1 : -1)) / step;
  if (size > kMaxRange) fail(ErrorCode::bad_request, "a range may hold {} numbers, not {}", kMaxRange, size);
  return List{nullptr, std::max<std::int64_t>(size, 0), start, step, List::Kind::range};
}

Dict* members(Call& call) {
  if (call.positional.size() > 1) call.bind({}, {});
  call.taken = true;
  Heap& heap = call.heap;
  Dict* dict = heap.dict();
  for (const Value& source : call.positional) {
    const Dict* mapping = source.as_dict();
    for (const Value pair : mapping != nullptr ? pairs_of(heap, *mapping, List::Kind::list) : iterate(heap, source)) {
      if (length(heap, pair) != 2) pair.fail_type("a key and a value");
      heap.set(*dict, get_item(heap, pair, 0), get_item(heap, pair, 1));
    }
  }
  for (const Dict::Entry& entry : call.named) heap.set(*dict, entry.key, entry.value);
  return dict;
}

Value raise_exception(Call& call) { throw Refusal(std::string(to_text(call.heap, call.argument("message")).bytes)); }

Value strftime_now(Call& call) {
  const Text format = call.argument("format").text();
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::size_t capacity = 16 * format.size() + 1;
  call.heap.allocate(capacity);
  std::string text(capacity, '\0');
  text.resize(std::strftime(text.data(), text.size(), std::string(format.bytes).c_str(), &local));
  if (!is_valid_utf8(text)) fail(ErrorCode::bad_request, "the format of a time is wrong");
  Origin origin = Origin::author;
  for (std::size_t i = 0; i < format.size(); ++i) origin = std::max(origin, format.origin_at(i));
  return call.heap.copy(text, origin);
}

const Builtins& functions() {
  static const Builtins kFunctions("function", {{"range", range},
                                                {"dict", [](Call& c) -> Value { return members(c); }},
                                                {"namespace", [](Call& c) -> Value { return Namespace{members(c)}; }},
                                                {"raise_exception", raise_exception},
                                                {"strftime_now", strftime_now},
                                                {"cycler", {}},
                                                {"joiner", {}},
                                                {"lipsum", {}}});
  return kFunctions;
}

}  // namespace

bool has_function(std::string_view name) { return functions().contains(name); }
Value call_function(Call& call) { return functions()(call); }

}  // namespace simak::text::jinja
