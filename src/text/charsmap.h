#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/aligned_text.h"

namespace simak::text {

/// SentencePiece's compiled normalization rules: a double-array trie from strings to their replacements.
class Charsmap {
 public:
  /// `origin` names the bytes in errors.
  Charsmap(std::string_view bytes, std::string origin);

  /// As the `tokenizers` library applies it: to a short grapheme as a whole, or else to each of its characters.
  void apply_by_grapheme(AlignedText& text) const;
  /// As SentencePiece applies it.
  void apply_by_longest_match(AlignedText& text) const;

 private:
  struct Rule {
    std::size_t size;  ///< Of what it replaces.
    std::string_view replacement;
  };
  enum class Match { shortest, longest };
  /// A rule for the start of `text`.
  [[nodiscard]] std::optional<Rule> find(std::string_view text, Match match) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;  ///< Each ends with NUL.
  std::string origin_;
};

}  // namespace simak::text
