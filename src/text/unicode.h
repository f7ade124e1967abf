#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

namespace simak::text {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

inline bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The bytes in the character that starts with `lead`.
inline std::size_t character_size(char lead) { return std::max(1, std::countl_one(static_cast<unsigned char>(lead))); }

/// Reads the character at `at` of valid UTF-8, and moves past it.
inline char32_t next_character(std::string_view text, std::size_t& at) {
  char32_t c = static_cast<unsigned char>(text[at++]);
  if (c < 0x80) return c;
  const std::size_t size = character_size(static_cast<char>(c));
  c &= 0x7FU >> size;
  for (std::size_t i = 1; i < size; ++i) c = c << 6U | (static_cast<unsigned char>(text[at++]) & 0x3FU);
  return c;
}

/// Reads the character before `at` of valid UTF-8, and moves to its start.
inline char32_t previous_character(std::string_view text, std::size_t& at) {
  --at;
  while (is_continuation(text[at])) --at;
  std::size_t start = at;
  return next_character(text, start);
}

std::string to_utf8(char32_t c);
bool is_ascii(std::string_view text);

/// The longest start of some bytes that is, or could begin, one character.
struct Sequence {
  enum class Kind { whole, unfinished, invalid } kind;
  std::size_t size;
};
Sequence first_sequence(std::string_view bytes);

/// How many bytes at the start are valid UTF-8.
std::size_t valid_prefix(std::string_view bytes);
inline bool is_valid_utf8(std::string_view bytes) { return valid_prefix(bytes) == bytes.size(); }

/// Byte-level vocabularies spell each byte as a printable character.
std::string_view spelling_of_byte(char byte);
/// The byte that `c` spells, or -1.
int byte_spelled_by(char32_t c);

// The classes of characters, as the `tokenizers` library draws them.
inline bool is_whitespace(char32_t c) {
  if (c < 0x80) return c == ' ' || (c >= '\t' && c <= '\r');
  return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
         c == 0x202F || c == 0x205F || c == 0x3000;
}
bool is_control(char32_t c);
bool is_punctuation(char32_t c);
bool is_number(char32_t c);
bool is_accent(char32_t c);
/// Whether NFC and the other normal forms leave it alone, whatever today's Unicode says.
bool escapes_normal_forms(char32_t c);
bool is_word_character(char32_t c);
bool is_ideograph(char32_t c);

/// Where the white space that starts at `at` ends.
std::size_t skip_whitespace(std::string_view text, std::size_t at);
/// The size of `text` without the white space at its end.
std::size_t size_without_trailing_whitespace(std::string_view text);

}  // namespace simak::text
