#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/unicode.h"

// Python's operations on strings. A result's bytes have the origin of the bytes that they were made from.

namespace simak::text::jinja {

struct Character {
  std::int32_t code;
  std::size_t size;
};

/// The character that starts at `byte`.
inline Character character_at(std::string_view text, std::size_t byte) {
  std::size_t end = byte;
  const char32_t code = next_character(text, end);
  return {static_cast<std::int32_t>(code), end - byte};
}

/// Where the white space that starts at `byte` ends.
std::size_t skip_space(std::string_view text, std::size_t byte);
/// Without white space at its end.
std::string_view trim_end(std::string_view text);

std::int64_t count_characters(Heap& heap, std::string_view text);
/// The byte at which a character starts, clamped to the text. A negative index counts from the end.
std::size_t offset_of(Heap& heap, std::string_view text, std::int64_t index);
std::size_t find(Heap& heap, std::string_view text, std::string_view part, std::size_t from = 0);
std::size_t find_last(Heap& heap, std::string_view text, std::string_view part);

enum class Side { left, right, both };
/// `characters` is none for white space.
Text strip(Heap& heap, Text text, const Value& characters, Side side);
/// From the left or the right, at most `limit` times unless that is negative. `separator` is none for white space.
List split(Heap& heap, Text text, const Value& separator, std::int64_t limit, Side from);
List split_lines(Heap& heap, const Text& text);
Text replace(Heap& heap, const Text& text, std::string_view old, const Text& with, std::int64_t limit);
Text escape_html(Heap& heap, const Text& text);

enum class Case {
  lower,
  upper,
  capitalized,
  title,       ///< Python's: a word is a run of letters that have case.
  title_words  ///< Jinja's: a word begins after white space, a hyphen or an opening bracket.
};
Text change_case(Heap& heap, const Text& text, Case to);

}  // namespace simak::text::jinja
