#include "text/unicode.h"

#include <utf8proc.h>

#include <array>
#include <span>
#include <utility>

namespace simak::text {
namespace {

using Range = std::pair<char32_t, char32_t>;

// The `tokenizers` library takes punctuation, accents and controls from Unicode 8, and normal forms from Unicode 9. In
// these ranges it knows of none, and utf8proc knows of later ones. tests/e2e/test_tokenize.py tries every code point.
constexpr std::array<Range, 41> kLaterCategories{
    {{0x61D, 0x61D},     {0x7FD, 0x7FD},     {0x890, 0x8E2},     {0x9FD, 0x9FE},     {0xA76, 0xA76},
     {0xAFA, 0xAFF},     {0xB55, 0xB55},     {0xC04, 0xC3C},     {0xC77, 0xC77},     {0xC84, 0xC84},
     {0xD00, 0xD00},     {0xD3B, 0xD3C},     {0xD81, 0xD81},     {0xEBA, 0xEBA},     {0xECE, 0xECE},
     {0x180F, 0x1886},   {0x1ABF, 0x1AEB},   {0x1B4E, 0x1B4F},   {0x1B7D, 0x1B7F},   {0x1DF6, 0x1DFB},
     {0x2E43, 0x2E5D},   {0xA82C, 0xA82C},   {0xA8C5, 0xA8C5},   {0xA8FF, 0xA8FF},   {0xA9BD, 0xA9BD},
     {0x10D24, 0x10F89}, {0x11070, 0x11074}, {0x110C2, 0x110CD}, {0x111CF, 0x111CF}, {0x1123E, 0x11241},
     {0x1133B, 0x1133B}, {0x113BB, 0x1145E}, {0x11660, 0x1166C}, {0x116B9, 0x116B9}, {0x1182F, 0x11FFF},
     {0x12FF1, 0x1612F}, {0x16D6D, 0x16F4F}, {0x16FE2, 0x16FE4}, {0x1CF00, 0x1CF46}, {0x1E000, 0x1E6F5},
     {0x1E944, 0x1E95F}}};
constexpr std::array<Range, 26> kLaterNormalForms{
    {{0x7FD, 0x7FD},     {0x897, 0x8D3},     {0x9FE, 0x9FE},     {0xC3C, 0xC3C},     {0xD3B, 0xD3C},
     {0xEBA, 0xEBA},     {0x1715, 0x1715},   {0x1ABF, 0x1AEB},   {0x1DF6, 0x1DFA},   {0x32FF, 0x32FF},
     {0xA7F1, 0xA7F4},   {0xA82C, 0xA82C},   {0xAB69, 0xAB69},   {0x105C9, 0x107BA}, {0x10D24, 0x10F85},
     {0x11070, 0x11070}, {0x1133B, 0x1133B}, {0x11383, 0x113D0}, {0x1145E, 0x1145E}, {0x11839, 0x11A99},
     {0x11D42, 0x1612F}, {0x16D68, 0x16FF1}, {0x1CCD6, 0x1CCF9}, {0x1E030, 0x1E6F5}, {0x1F16C, 0x1F16C},
     {0x1FBF0, 0x1FBF9}}};

bool contains(std::span<const Range> ranges, char32_t c) {
  const auto range = std::ranges::lower_bound(ranges, c, {}, &Range::second);
  return range != ranges.end() && range->first <= c;
}

utf8proc_category_t category(char32_t c) { return utf8proc_category(static_cast<utf8proc_int32_t>(c)); }

bool in_categories(char32_t c, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t found = category(c);
  return found >= first && found <= last;
}

/// Printable Latin-1 stands for itself, and the other 68 bytes take the code points from 256 on.
struct ByteAlphabet {
  ByteAlphabet() {
    bytes.fill(-1);
    char32_t spare = 256;
    for (int byte = 0; byte < 256; ++byte) {
      const bool printable = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      const char32_t c = printable ? byte : spare++;
      spellings[byte] = to_utf8(c);
      bytes[c] = byte;
    }
  }
  std::array<std::string, 256> spellings;
  std::array<int, 256 + 68> bytes{};
};

const ByteAlphabet& byte_alphabet() {
  static const ByteAlphabet kAlphabet;
  return kAlphabet;
}

}  // namespace

std::string to_utf8(char32_t c) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  return {bytes.begin(), bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(c), bytes.data())};
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
}

Sequence first_sequence(std::string_view bytes) {
  const unsigned char lead = bytes[0];
  if (lead < 0x80) return {Sequence::Kind::whole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Sequence::Kind::invalid, 1};
  // The second byte's range rules out overlong forms, surrogates and code points past U+10FFFF.
  const unsigned char second = bytes.size() > 1 ? bytes[1] : 0;
  const bool out_of_range = (lead == 0xE0 && second < 0xA0) || (lead == 0xED && second > 0x9F) ||
                            (lead == 0xF0 && second < 0x90) || (lead == 0xF4 && second > 0x8F);
  const std::size_t size = character_size(bytes[0]);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Sequence::Kind::unfinished, i};
    if (out_of_range || !is_continuation(bytes[i])) return {Sequence::Kind::invalid, i};
  }
  return {Sequence::Kind::whole, size};
}

std::size_t valid_prefix(std::string_view bytes) {
  std::size_t at = 0;
  while (at < bytes.size()) {
    if (static_cast<unsigned char>(bytes[at]) < 0x80) {
      ++at;
      continue;
    }
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.kind != Sequence::Kind::whole) break;
    at += sequence.size;
  }
  return at;
}

std::string_view spelling_of_byte(char byte) { return byte_alphabet().spellings[static_cast<unsigned char>(byte)]; }

int byte_spelled_by(char32_t c) { return c < byte_alphabet().bytes.size() ? byte_alphabet().bytes[c] : -1; }

bool is_control(char32_t c) {
  if (c < 0x80) return c < ' ' || c == 0x7F;
  return in_categories(c, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO) && !contains(kLaterCategories, c);
}

bool is_punctuation(char32_t c) {
  // In ASCII, symbols such as $ and + count too.
  if (c < 0x80) return (c > ' ' && c < '0') || (c > '9' && c < 'A') || (c > 'Z' && c < 'a') || (c > 'z' && c < 0x7F);
  if (c == 0x166D || c == 0x111C9) return true;  // They were, in Unicode 8.
  return in_categories(c, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO) && !contains(kLaterCategories, c);
}

bool is_number(char32_t c) {
  return c < 0x80 ? c >= '0' && c <= '9' : in_categories(c, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_accent(char32_t c) {
  if (c == 0x1734 || c == 0x1171E) return true;  // They were, in Unicode 8.
  return c >= 0x300 && c != 0x111C9 && category(c) == UTF8PROC_CATEGORY_MN && !contains(kLaterCategories, c);
}

bool escapes_normal_forms(char32_t c) { return contains(kLaterNormalForms, c); }

bool is_word_character(char32_t c) {
  return in_categories(c, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) || category(c) == UTF8PROC_CATEGORY_PC ||
         c == 0x200C || c == 0x200D;
}

bool is_ideograph(char32_t c) {
  return (c >= 0x3400 && c <= 0x4DBF) || (c >= 0x4E00 && c <= 0x9FFF) || (c >= 0xF900 && c <= 0xFAFF) ||
         (c >= 0x20000 && c <= 0x2A6DF) || (c >= 0x2A700 && c <= 0x2B81F) || (c >= 0x2B920 && c <= 0x2CEAF) ||
         (c >= 0x2F800 && c <= 0x2FA1F);
}

std::size_t skip_whitespace(std::string_view text, std::size_t at) {
  for (std::size_t next = at; next < text.size() && is_whitespace(next_character(text, next));) at = next;
  return at;
}

std::size_t size_without_trailing_whitespace(std::string_view text) {
  std::size_t size = text.size();
  for (std::size_t at = size; at > 0 && is_whitespace(previous_character(text, at));) size = at;
  return size;
}

}  // namespace simak::text
