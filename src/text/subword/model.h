#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/subword/vocabulary.h"
#include "text/tokenizer.h"

namespace simak::text {

struct Subword {
  Token id;
  ByteRange range;  ///< In its word. Never empty.
};

/// Splits one word into the tokens of a vocabulary.
class SubwordModel {
 public:
  explicit SubwordModel(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {}
  SubwordModel(const SubwordModel&) = delete;
  SubwordModel& operator=(const SubwordModel&) = delete;
  virtual ~SubwordModel() = default;

  /// Appends the tokens of a word that is valid UTF-8 and not empty. No text is read as one of the `banned` tokens.
  virtual void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const = 0;
  [[nodiscard]] const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  Vocabulary vocabulary_;
};

struct Merge {
  Token left;
  Token right;
  Token merged;
  int rank;  ///< The lowest is made first; of equals, the leftmost.

  /// The merge of two tokens, which must be in the vocabulary along with what they make.
  static Merge of(const Vocabulary& vocabulary, std::string_view left, std::string_view right, std::size_t rank);
  /// The same, from the two tokens with a space between them.
  static Merge parse(const Vocabulary& vocabulary, std::string_view line, std::size_t rank);
};

struct BpeOptions {
  Token unknown = kNoToken;  ///< Without one, unknown characters are left out.
  bool fuse_unknown = false;
  bool byte_fallback = false;
  bool ignore_merges = false;  ///< A word that is a token is taken whole, even if no merges lead to it.
};
std::unique_ptr<SubwordModel> make_bpe(Vocabulary vocabulary, std::span<const Merge> merges, BpeOptions options);

struct WordPieceOptions {
  Token unknown = kNoToken;
  std::string_view continuation_prefix = "##";
  int max_characters = 100;
};
std::unique_ptr<SubwordModel> make_wordpiece(Vocabulary vocabulary, WordPieceOptions options);

/// Each word is one token.
std::unique_ptr<SubwordModel> make_word_level(Vocabulary vocabulary, Token unknown);

struct UnigramOptions {
  Token unknown = kNoToken;
  /// SentencePiece sums scores in float and `tokenizers` in double, so they break near-ties differently.
  bool float_sums = false;
};
/// `scores` holds a log-probability for each id.
std::unique_ptr<SubwordModel> make_unigram(Vocabulary vocabulary, std::vector<double> scores, UnigramOptions options);

}  // namespace simak::text
