#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/config.h"
#include "text/normalizer.h"
#include "text/subword/trie.h"
#include "text/subword/vocabulary.h"

namespace simak::text {

struct AddedToken {
  std::string content;
  bool special = true;      ///< Left out when decoding.
  bool normalized = false;  ///< Looked for after the normalizer and not before it.
  bool lstrip = false;      ///< Takes in the white space before it.
  bool rstrip = false;      ///< Takes in the white space after it.
  bool single_word = false;

  /// From a string, or an object with these fields. `special` is the default for that field.
  static AddedToken read(const Config& token, bool special);
};

/// The tokens that are cut out of a text before the subword model sees it.
class AddedTokens {
 public:
  /// A token, or with `kNoToken` the text between two. Never empty.
  struct Part {
    Token id;
    ByteRange range;
  };
  /// Whether a guarded token may be read at this place of the text.
  using Allowed = std::function<bool(ByteRange)>;

  /// Does nothing if the token is there already.
  void add(const AddedToken& token, Token id, const Normalizer& normalizer);

  /// Guards the tokens that occur in `markup` (valid UTF-8), but for white space. Special tokens are always guarded.
  void guard(std::string_view markup);

  /// Splits at the `normalized` tokens or at the others: the leftmost first, and of those the longest.
  [[nodiscard]] std::vector<Part> split(std::string_view text, bool normalized, const Allowed& allowed) const;

  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }
  /// As it is looked for and decoded: after the normalizer, if it is `normalized`. Empty if there is none.
  [[nodiscard]] std::string_view spelling(Token id) const { return spellings_[id]; }
  [[nodiscard]] const TokenSet& special() const { return special_; }
  /// Those that are never read from what users wrote.
  [[nodiscard]] const TokenSet& guarded() const { return guarded_; }

 private:
  struct Entry {
    AddedToken token;
    Token id;
  };
  struct Finder {
    Trie entries;
    std::bitset<256> first_bytes;
  };

  std::vector<Entry> entries_;
  Finder raw_;
  Finder normalized_;
  Vocabulary vocabulary_{"the list of added tokens"};
  Vocabulary spellings_{vocabulary_.origin()};
  TokenSet special_;
  TokenSet guarded_;
};

}  // namespace simak::text
