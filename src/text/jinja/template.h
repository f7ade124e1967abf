#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "text/jinja/heap.h"

namespace simak::text::jinja {

/// A Jinja template, run with the settings and the sandbox of `transformers`. Immutable, so any thread may use it.
/// Errors give `name` and the line: `bad_checkpoint` for wrong syntax, `unsupported` for a part of Jinja that is left
/// out, and `bad_request` when it fails on the data or passes a limit.
class Template {
 public:
  Template(std::string_view source, std::string name);

  /// `heap` holds the variables. The result lives as long as the heap and the template do.
  Text render(Heap& heap, const Dict& variables, const Limits& limits = {}) const;

 private:
  std::string name_;
  std::shared_ptr<const Node> root_;
};

}  // namespace simak::text::jinja
