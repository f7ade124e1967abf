#pragma once

#include "text/jinja/heap.h"

namespace simak::text::jinja {

/// What the block `root` writes. `line` follows the interpreter, so it says where an error is.
Text interpret(Heap& heap, const Node& root, const Dict& variables, int& line);

}  // namespace simak::text::jinja
