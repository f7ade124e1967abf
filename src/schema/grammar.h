#pragma once

#include <deque>

#include "schema/dfa.h"

namespace simak::schema {

/// Arrays and objects in a reply nest at most this deep.
constexpr int kMaxNesting = 64;
/// How many readings of a schema, or of a text, are followed at once.
constexpr std::size_t kMaxAlternatives = 256;

/// A schema as plain data. Values and shapes refer to each other by index, since they may be recursive.
struct Grammar {
  struct Member {
    std::string key;  ///< As JSON, with its quotes.
    int value;
    bool required;
    int required_from_here = 0;
  };

  /// One way for a value to look.
  struct Shape {
    enum class Kind { scalar, string, array, object };
    Kind kind;
    const Dfa* text = nullptr;
    int min = 0;  ///< Of characters, items or members.
    int max = kUnbounded;
    std::vector<Member> members;  ///< An array's first items are members without keys.
    int rest = kNothing;          ///< The value of further items or members.
    int rest_key = kNothing;
    int nesting = kUnbounded;  ///< The least that an instance needs. It is unbounded if there is none.
  };

  struct Value {
    std::vector<int> shapes;
    int nesting = kUnbounded;
  };

  static constexpr int kNothing = 0;
  static constexpr int kRoot = 1;
  std::vector<Value> values;
  std::vector<Shape> shapes;
  std::deque<Dfa> texts;
};

/// The instances of a schema that can be written with `alphabet`. Throws as `Matcher` does.
Grammar compile_grammar(std::string_view json_schema, const ByteSet& alphabet);

/// Throws `unsupported`, naming the character.
[[noreturn]] void fail_unwritable(int byte);

}  // namespace simak::schema
