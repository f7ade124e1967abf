#include "schema/regex.h"

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>

#include "base/fail.h"

namespace simak::schema {
namespace {

constexpr int kMaxRepeat = 1000;
constexpr int kMaxGroupDepth = 32;

Characters complement(Characters set) {
  std::ranges::sort(set);
  Characters rest;
  int from = 0;
  for (const auto& [first, last] : set) {
    if (first > from) rest.emplace_back(from, first - 1);
    from = std::max(from, last + 1);
  }
  if (from <= kLastCharacter) rest.emplace_back(from, kLastCharacter);
  return rest;
}

/// What a class holds in every dialect, and in at least one.
struct CharacterClass {
  Characters always;
  Characters ever = always;

  static CharacterClass of(int character) { return {Characters{{character, character}}}; }
  [[nodiscard]] CharacterClass opposite() const { return {complement(ever), complement(always)}; }
  [[nodiscard]] bool is_single() const { return always.size() == 1 && always[0].first == always[0].second; }
  void add(const CharacterClass& other) {
    always.append_range(other.always);
    ever.append_range(other.ever);
  }
};

CharacterClass shorthand(int letter) {
  const CharacterClass beyond_ascii{{}, {{0x80, kLastCharacter}}};
  const CharacterClass rare_spaces{{},
                                   {{0x1C, 0x1F},
                                    {0x85, 0x85},
                                    {0xA0, 0xA0},
                                    {0x1680, 0x1680},
                                    {0x2000, 0x200A},
                                    {0x2028, 0x2029},
                                    {0x202F, 0x202F},
                                    {0x205F, 0x205F},
                                    {0x3000, 0x3000},
                                    {0xFEFF, 0xFEFF}}};
  CharacterClass set{letter == 's' ? Characters{{'\t', '\r'}, {' ', ' '}} : Characters{{'0', '9'}}};
  if (letter == 'w') set.add({Characters{{'A', 'Z'}, {'_', '_'}, {'a', 'z'}}});
  set.add(letter == 's' ? rare_spaces : beyond_ascii);
  return set;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : rest_(pattern) {}

  Regex choice(int depth) {
    if (depth > kMaxGroupDepth) refuse(fmt::format("nesting more than {} deep", kMaxGroupDepth));
    Regex options{Regex::Kind::choice};
    do {
      Regex& sequence = options.parts.emplace_back(Regex{Regex::Kind::sequence});
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') sequence.parts.push_back(repeated(atom(depth)));
    } while (skip("|"));
    if (skip(")") != (depth > 0)) malformed("unbalanced parentheses");
    return options;
  }

 private:
  [[noreturn]] static void refuse(std::string_view what) { fail(ErrorCode::unsupported, "{} is not supported", what); }
  [[noreturn]] static void malformed(std::string_view what) { fail(ErrorCode::bad_request, "it has {}", what); }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  int character() {
    if (rest_.empty()) malformed("an unfinished class, group or escape");
    const auto lead = static_cast<unsigned char>(rest_[0]);
    const int size = std::max(std::countl_one(lead), 1);
    int code = size == 1 ? lead : lead & (0xFF >> size);
    for (const char byte : rest_.substr(1, size - 1)) code = code << 6 | (byte & 0x3F);
    rest_.remove_prefix(size);
    return code;
  }

  /// Reads exactly `digits` digits or, without that, all there are.
  int number(int base, std::size_t digits = 0) {
    const std::string_view text = digits == 0 ? rest_ : rest_.substr(0, digits);
    std::uint32_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    const std::size_t size = end - text.data();
    if (error != std::errc() || size < digits) malformed("a repeat count or escape without its number");
    rest_.remove_prefix(size);
    return std::min<std::uint32_t>(value, kLastCharacter);
  }

  Regex repeated(Regex part) {
    Regex repeat{Regex::Kind::repeat};
    if (skip("+")) {
      repeat.min = 1;
    } else if (skip("?")) {
      repeat.max = 1;
    } else if (skip("{")) {
      repeat.min = number(10);
      if (!skip(",}")) {
        repeat.max = skip(",") ? number(10) : repeat.min;
        if (!skip("}") || repeat.max < repeat.min) malformed("a malformed repeat count");
      }
      if ((repeat.max == kUnbounded ? repeat.min : repeat.max) > kMaxRepeat) {
        refuse(fmt::format("a repeat count above {}", kMaxRepeat));
      }
    } else if (!skip("*")) {
      return part;
    }
    if (skip("+")) refuse("a possessive repeat");
    skip("?");  // Laziness changes where a match ends, not whether there is one.
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  Regex atom(int depth) {
    if (skip("^") || skip("\\A")) return {Regex::Kind::start};
    if (skip("$") || skip("\\Z") || skip("\\z")) return {Regex::Kind::end};
    if (skip("(?=") || skip("(?!")) refuse("lookahead");
    if (skip("(?<=") || skip("(?<!")) refuse("lookbehind");
    if (skip("(?P<") || skip("(?<")) {
      while (character() != '>') continue;
      return choice(depth + 1);
    }
    if (skip("(?:")) return choice(depth + 1);
    if (skip("(?")) refuse("a flag or special group, (?...),");
    if (skip("(")) return choice(depth + 1);
    if (std::string_view("*+?{").contains(rest_[0])) malformed("a repeat of nothing");
    if (skip(".")) return {Regex::Kind::characters, complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    return {Regex::Kind::characters, complement(complement((skip("[") ? bracketed() : member()).always))};
  }

  CharacterClass bracketed() {
    const bool negated = skip("^");
    if (skip("]")) refuse("a class that starts with ]");
    CharacterClass set;
    while (!skip("]")) {
      if (skip("[:") || skip("&&")) refuse("a POSIX class or class operator");
      CharacterClass item = member();
      if (item.is_single() && !rest_.starts_with("-]") && skip("-")) {
        const CharacterClass last = member();
        if (!last.is_single() || last.always < item.always) malformed("a malformed range");
        item = {Characters{{item.always[0].first, last.always[0].first}}};
      }
      set.add(item);
    }
    return negated ? set.opposite() : set;
  }

  CharacterClass member() {
    if (!skip("\\")) return CharacterClass::of(character());
    const int letter = character();
    if (letter > 0x7F || std::isalnum(letter) == 0) return CharacterClass::of(letter);
    if (letter == 'd' || letter == 'w' || letter == 's') return shorthand(letter);
    if (letter == 'D' || letter == 'W' || letter == 'S') return shorthand(letter - 'A' + 'a').opposite();
    if (letter == 'x' || letter == 'u') return CharacterClass::of(number(16, letter == 'x' ? 2 : 4));
    const std::size_t control = std::string_view("tnvfr").find(letter);
    if (control == std::string_view::npos) refuse(fmt::format("the escape \\{:c}", letter));
    return CharacterClass::of('\t' + control);
  }

  std::string_view rest_;
};

}  // namespace

Regex parse_regex(std::string_view pattern) { return RegexParser(pattern).choice(0); }

}  // namespace simak::schema
