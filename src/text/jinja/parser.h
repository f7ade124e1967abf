#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace simak::text::jinja {

/// A piece of a parsed template. The comments give a kind's text in quotes, and its children.
struct Node {
  enum class Kind {
    constant,
    string,      ///< "bytes"
    variable,    ///< "name"
    list,        ///< items...
    tuple,       ///< items...
    dict,        ///< (key, value)...
    attribute,   ///< "name": object
    item,        ///< object, key
    slice,       ///< object, start, stop, step
    call,        ///< callee, arguments...
    filter,      ///< "name": value, arguments...
    test,        ///< "name": value, arguments...
    keyword,     ///< An argument. "name": value
    spread,      ///< An argument. "*" or "**": value
    sign,        ///< "-" or "+": value
    binary,      ///< left, right
    comparison,  ///< first, operands...
    operand,     ///< What `op` compares the one before it with: value
    both,        ///< left, right
    either,      ///< left, right
    negation,    ///< value
    choice,      ///< condition, value if true, value if false
    capture,     ///< The text that a block writes: block

    // Statements. An expression that stands as one is printed.
    block,       ///< statements...
    branch,      ///< (condition, block)...
    loop,        ///< target, items, condition, block, else block
    assignment,  ///< target, value
    macro,       ///< "name": block, parameters as keywords with their defaults...
    stop,        ///< break
    skip,        ///< continue
  };

  Kind kind = Kind::constant;
  int line = 0;
  int height = 1;
  Operator op = Operator::add;
  std::string text;
  Value constant;
  std::vector<Node> children;
};

/// A block. `line` follows the parser, so it says where an error is.
Node parse(std::string_view source, int& line);

}  // namespace simak::text::jinja
