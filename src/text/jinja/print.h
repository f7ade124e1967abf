#pragma once

#include <optional>

#include "text/jinja/heap.h"

// Values as text, spelled as Python spells them.

namespace simak::text::jinja {

/// Python's `str`.
Text to_text(Heap& heap, const Value& value);

struct JsonStyle {
  bool ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

/// Python's `json.dumps`.
Text to_json(Heap& heap, const Value& value, const JsonStyle& style);

/// `pattern % arguments`, for %s, %d and %%.
Text format_percent(Heap& heap, const Text& pattern, const List& arguments);

}  // namespace simak::text::jinja
