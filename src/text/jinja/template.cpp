#include "text/jinja/template.h"

#include <utility>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"
#include "text/unicode.h"

namespace simak::text::jinja {
namespace {

constexpr std::size_t kMaxSource = 1 << 20;

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kMaxSource) fail(ErrorCode::bad_checkpoint, "{} is longer than {} bytes", name_, kMaxSource);
  if (const std::size_t valid = valid_prefix(source); valid < source.size()) {
    fail(ErrorCode::bad_checkpoint, "{} is not valid UTF-8 at byte {}", name_, valid);
  }
  int line = 1;
  try {
    root_ = std::make_shared<const Node>(parse(source, line));
  } catch (const Error& error) {
    fail(error.code(), "{} cannot be read: line {}: {}", name_, line, error.what());
  }
}

Text Template::render(Heap& heap, const Dict& variables, const Limits& limits) const {
  heap.limit(limits);
  int line = 1;
  try {
    return interpret(heap, *root_, variables, line);
  } catch (const Refusal& refusal) {
    fail(refusal.code(), "the chat template refuses this conversation: {:.1000}", refusal.what());
  } catch (const Error& error) {
    fail(error.code(), "{} fails on this conversation: line {}: {}", name_, line, error.what());
  }
}

}  // namespace simak::text::jinja
