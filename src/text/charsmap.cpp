#include "text/charsmap.h"

#include <utf8proc.h>

#include <cstring>

#include "base/fail.h"

namespace simak::text {
namespace {

constexpr std::size_t kLongestWholeGrapheme = 5;

// The fields of a unit of a darts-clone trie.
std::uint32_t offset_of(std::uint32_t unit) { return (unit >> 10U) << ((unit & 0x200U) >> 6U); }
std::uint32_t label_of(std::uint32_t unit) { return unit & 0x800000FFU; }
std::uint32_t value_of(std::uint32_t unit) { return unit & 0x7FFFFFFFU; }
bool has_leaf(std::uint32_t unit) { return (unit & 0x100U) != 0; }

std::size_t end_of_grapheme(std::string_view text, std::size_t at) {
  utf8proc_int32_t state = 0;
  auto last = static_cast<utf8proc_int32_t>(next_character(text, at));
  for (std::size_t next = at; at < text.size(); at = next) {
    const auto c = static_cast<utf8proc_int32_t>(next_character(text, next));
    if (last < 0x80 && c < 0x80 ? last != '\r' || c != '\n' : utf8proc_grapheme_break_stateful(last, c, &state)) break;
    last = c;
  }
  return at;
}

/// Pairs off old and new characters as the `tokenizers` library does, so that offsets are the same. It charges a
/// dropped character to the last one written: one that was inserted then takes its place, and at the very start it
/// goes uncounted.
class Substitution {
 public:
  explicit Substitution(const AlignedText& text) : out_(text) {}

  void keep(char32_t c) {
    out_.replace(c);
    inserted_ = false;
  }

  void swap(std::string_view old, std::string_view replacement) {
    auto unpaired = std::ranges::count_if(old, [](char byte) { return !is_continuation(byte); });
    for (std::size_t at = 0; at < replacement.size();) {
      const char32_t c = next_character(replacement, at);
      inserted_ = unpaired-- <= 0;
      inserted_ ? out_.insert(c) : out_.replace(c);
    }
    for (; unpaired > 0 && !out_.empty(); --unpaired) inserted_ ? keep(out_.take_back()) : out_.drop();
  }

  AlignedText finish() { return out_.finish(); }

 private:
  Rewriter out_;
  bool inserted_ = false;
};

}  // namespace

Charsmap::Charsmap(std::string_view bytes, std::string origin) : origin_(std::move(origin)) {
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof size) std::memcpy(&size, bytes.data(), sizeof size);
  if (size < sizeof size || size > bytes.size() - sizeof size || !is_valid_utf8(bytes.substr(sizeof size + size))) {
    fail(ErrorCode::bad_checkpoint, "{} holds a damaged character map", origin_);
  }
  units_.resize(size / sizeof size);
  std::memcpy(units_.data(), bytes.data() + sizeof size, units_.size() * sizeof size);
  replacements_ = bytes.substr(sizeof size + size);
}

std::optional<Charsmap::Rule> Charsmap::find(std::string_view text, Match match) const {
  std::optional<Rule> rule;
  std::size_t node = offset_of(units_[0]);
  for (std::size_t i = 0; i < text.size() && text[i] != '\0'; ++i) {
    const unsigned char byte = text[i];
    node ^= byte;
    if (node >= units_.size() || label_of(units_[node]) != byte) break;
    const std::uint32_t unit = units_[node];
    node ^= offset_of(unit);
    if (!has_leaf(unit)) continue;
    const std::size_t start = node < units_.size() ? value_of(units_[node]) : SIZE_MAX;
    const bool splits_character = i + 1 < text.size() && is_continuation(text[i + 1]);
    if (start >= replacements_.size() || is_continuation(replacements_[start]) || splits_character) {
      fail(ErrorCode::bad_checkpoint, "{} holds a damaged character map", origin_);
    }
    rule = Rule{i + 1, &replacements_[start]};
    if (match == Match::shortest) break;
  }
  return rule;
}

void Charsmap::apply_by_grapheme(AlignedText& text) const {
  const std::string_view bytes = text.bytes;
  Substitution out(text);
  const auto swapped = [&](std::size_t& at, std::size_t size) {
    const auto rule = find(bytes.substr(at, size), Match::shortest);
    if (!rule) return false;
    out.swap(bytes.substr(at, size), rule->replacement);
    at += size;
    return true;
  };
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t end = end_of_grapheme(bytes, at);
    if (end - at > character_size(bytes[at]) && end - at <= kLongestWholeGrapheme && swapped(at, end - at)) continue;
    while (at < end) {
      if (!swapped(at, character_size(bytes[at]))) out.keep(next_character(bytes, at));
    }
  }
  text = out.finish();
}

void Charsmap::apply_by_longest_match(AlignedText& text) const {
  const std::string_view bytes = text.bytes;
  AlignedText out = text.successor();
  for (std::size_t at = 0; at < bytes.size();) {
    const std::string_view character = bytes.substr(at, character_size(bytes[at]));
    const Rule rule = find(bytes.substr(at), Match::longest).value_or(Rule{character.size(), character});
    out.append(rule.replacement, text, at);
    at += rule.size;
  }
  text = std::move(out);
}

}  // namespace simak::text
