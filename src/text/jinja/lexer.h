#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace simak::text::jinja {

struct Lexeme {
  enum class Kind { data, output_begin, output_end, tag_begin, tag_end, name, string, integer, real, symbol, end };
  Kind kind;
  std::string text;  ///< A string's has its escapes resolved.
  int line;
};

/// Splits a template as Jinja does with `trim_blocks` and `lstrip_blocks`. The last lexeme is `end`.
/// `line` follows the lexer, so it says where an error is.
std::vector<Lexeme> lex(std::string_view source, int& line);

}  // namespace simak::text::jinja
