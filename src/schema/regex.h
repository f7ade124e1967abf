#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "schema/dfa.h"

namespace simak::schema {

constexpr int kLastCharacter = 0x10FFFF;
/// Ranges of code points, with both ends.
using Characters = std::vector<std::pair<int, int>>;

struct Regex {
  enum class Kind { characters, sequence, choice, repeat, start, end };
  Kind kind;
  Characters characters;  ///< Sorted, and no two ranges touch.
  std::vector<Regex> parts;
  int min = 0;
  int max = kUnbounded;
};

/// Where dialects differ, as on whether é is in \w, the character matches neither the class nor its opposite.
Regex parse_regex(std::string_view pattern);

}  // namespace simak::schema
