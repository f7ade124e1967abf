#pragma once

#include "schema/dfa.h"

namespace simak::schema {

/// What a schema asks of a number. A long double holds every 64-bit integer exactly.
struct NumberRange {
  struct Bound {
    long double value;
    bool exclusive = false;
    auto operator<=>(const Bound&) const = default;
  };
  std::vector<Bound> lower;
  std::vector<Bound> upper;
  std::vector<int> divisors;
  bool whole = false;

  auto operator<=>(const NumberRange&) const = default;
  [[nodiscard]] bool contains(long double value) const;
};

/// Texts that are in the range once they are read as integers or doubles.
Dfa numbers_in(const NumberRange& range, Budget& budget);

struct StringFormat {
  std::string pattern;
  int max_length = kUnbounded;
};

/// Nothing if the format is only an annotation.
std::optional<StringFormat> string_format(std::string_view name);

}  // namespace simak::schema
