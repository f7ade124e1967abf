#include "text/pre_tokenizer.h"

#include <optional>

#include "base/fail.h"
#include "text/pattern.h"

namespace simak::text {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Behavior read_behavior(const Config& field) {
  const std::string name = field.text("Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  fail(ErrorCode::unsupported, "{} is {}, which simak does not support", field.where(), name);
}

/// Whether a part goes on the word of the part before it, given which of the two are delimiters.
bool joins(Behavior behavior, bool previous, bool current) {
  return (behavior == Behavior::merged_with_previous && current && !previous) ||
         (behavior == Behavior::merged_with_next && previous && !current) ||
         (behavior == Behavior::contiguous && previous == current);
}

/// Finds the characters of a class, as a `Pattern` finds its matches.
template <bool (*IsMember)(char32_t)>
struct CharacterClass {
  static std::optional<ByteRange> find(std::string_view text, std::size_t at) {
    while (at < text.size()) {
      const std::size_t begin = at;
      if (IsMember(next_character(text, at))) return ByteRange{begin, at};
    }
    return {};
  }
};

/// Splits each word at the matches of `delimiters`, or with `invert` at what lies between them.
template <class Finder>
struct Split {
  Finder delimiters;
  Behavior behavior;
  bool invert = false;

  void operator()(Words& words) const {
    std::vector<ByteRange> out;
    out.reserve(words.ranges.size() + words.text.bytes.size() / 4);
    for (const ByteRange range : words.ranges) {
      const std::string_view word = part_of(words.text.bytes, range);
      std::size_t at = 0;
      bool previous = false;
      const auto add_part = [&](std::size_t end, bool delimiter) {
        if (end == at) return;
        if (at > 0 && joins(behavior, previous, delimiter)) {
          out.back().end = range.begin + end;
        } else if (!delimiter || behavior != Behavior::removed) {
          out.push_back({range.begin + at, range.begin + end});
        }
        at = end;
        previous = delimiter;
      };
      while (const auto match = delimiters.find(word, at)) {
        add_part(match->begin, invert);
        add_part(match->end, !invert);
      }
      add_part(word.size(), invert);
    }
    words.ranges = std::move(out);
  }
};

template <bool (*IsMember)(char32_t)>
using SplitAt = Split<CharacterClass<IsMember>>;

/// Writes each word anew: `prefix_of(word)`, and then `spell(byte)` for each of its bytes.
template <class Prefix, class Spell>
void respell(Words& words, Prefix prefix_of, Spell spell) {
  AlignedText out = words.text.successor();
  for (ByteRange& range : words.ranges) {
    const std::size_t begin = out.bytes.size();
    out.append(prefix_of(range), words.text, range.begin);
    for (std::size_t at = range.begin; at < range.end; ++at) out.append(spell(words.text.bytes[at]), words.text, at);
    range = {begin, out.bytes.size()};
  }
  words.text = std::move(out);
}

void add_prefix_space(Words& words) {
  respell(
      words, [&](ByteRange word) { return words.text.bytes[word.begin] == ' ' ? "" : " "; },
      [](const char& byte) { return std::string_view(&byte, 1); });
}

void spell_bytes(Words& words) {
  respell(
      words, [](ByteRange) { return std::string_view(); },
      [](const char& byte) { return byte > ' ' && byte <= '~' ? std::string_view(&byte, 1) : spelling_of_byte(byte); });
}

void spell_spaces(Words& words, const Metaspace& metaspace) {
  const std::string_view sign = metaspace.sign;
  const auto prefix_of = [&](ByteRange range) {
    const std::string_view word = part_of(words.text.bytes, range);
    const bool wanted = metaspace.prepend == Metaspace::Prepend::always ||
                        (metaspace.prepend == Metaspace::Prepend::first && words.text.origin_of(range).begin == 0);
    return wanted && !word.starts_with(' ') && !word.starts_with(sign) ? sign : std::string_view();
  };
  respell(words, prefix_of, [&](const char& byte) { return byte == ' ' ? sign : std::string_view(&byte, 1); });
}

}  // namespace

Metaspace::Metaspace(const Config& metaspace) : sign(metaspace["replacement"].text()) {
  if (sign.empty()) fail(ErrorCode::bad_checkpoint, "{} is empty", metaspace["replacement"].where());
  const Config field = metaspace["prepend_scheme"];
  const std::string scheme = metaspace["add_prefix_space"].flag(true) ? field.text("always") : "never";
  if (scheme == "first") {
    prepend = Prepend::first;
  } else if (scheme == "never") {
    prepend = Prepend::never;
  } else if (scheme != "always") {
    fail(ErrorCode::unsupported, "{} is {}, which simak does not support", field.where(), scheme);
  }
}

void PreTokenizer::read(const Config& pre_tokenizer) {
  if (!pre_tokenizer) return;
  check_steps(steps.size(), pre_tokenizer);
  const std::string type = pre_tokenizer["type"].text();
  if (type == "Sequence") {
    for (const Config& step : pre_tokenizer["pretokenizers"].items()) read(step);
  } else if (type == "ByteLevel") {
    if (pre_tokenizer["add_prefix_space"].flag(true)) steps.emplace_back(add_prefix_space);
    if (pre_tokenizer["use_regex"].flag(true)) {
      steps.emplace_back(Split<Pattern>{Pattern::regex(kGpt2Pattern), Behavior::isolated});
    }
    steps.emplace_back(spell_bytes);
  } else if (type == "Metaspace") {
    const Metaspace metaspace(pre_tokenizer);
    needs_origins |= metaspace.prepend == Metaspace::Prepend::first;
    steps.emplace_back([metaspace](Words& words) { spell_spaces(words, metaspace); });
    if (pre_tokenizer["split"].flag(true)) {
      steps.emplace_back(Split<Pattern>{Pattern::literal(metaspace.sign), Behavior::merged_with_next});
    }
  } else if (type == "Split") {
    steps.emplace_back(Split<Pattern>{Pattern::read(pre_tokenizer["pattern"]), read_behavior(pre_tokenizer["behavior"]),
                                      pre_tokenizer["invert"].flag(false)});
  } else if (type == "BertPreTokenizer") {
    steps.emplace_back(SplitAt<is_whitespace>{.behavior = Behavior::removed});
    steps.emplace_back(SplitAt<is_punctuation>{.behavior = Behavior::isolated});
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(SplitAt<is_whitespace>{.behavior = Behavior::removed});
  } else if (type == "Punctuation") {
    steps.emplace_back(SplitAt<is_punctuation>{.behavior = read_behavior(pre_tokenizer["behavior"])});
  } else if (type == "Digits") {
    const bool singly = pre_tokenizer["individual_digits"].flag(false);
    steps.emplace_back(SplitAt<is_number>{.behavior = singly ? Behavior::isolated : Behavior::contiguous});
  } else {
    fail(ErrorCode::unsupported, "{} is a {} pre-tokenizer, which simak does not support", pre_tokenizer.where(), type);
  }
}

Words PreTokenizer::split(AlignedText text) const {
  const ByteRange whole{0, text.bytes.size()};
  Words words{std::move(text), {whole}};
  for (const auto& step : steps) step(words);
  return words;
}

}  // namespace simak::text
