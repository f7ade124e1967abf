#include <algorithm>

#include "text/subword/model.h"
#include "text/subword/trie.h"

namespace simak::text {
namespace {

/// Takes the longest token that fits, again and again. A word that this cannot finish is unknown as a whole.
class WordPiece final : public SubwordModel {
 public:
  WordPiece(Vocabulary tokens, WordPieceOptions options)
      : SubwordModel(std::move(tokens)),
        trie_(vocabulary()),
        continuation_(trie_.add(options.continuation_prefix, kNoToken)),
        unknown_(options.unknown),
        max_characters_(options.max_characters) {}

  void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const override {
    const std::size_t first = out.size();
    bool known = std::ranges::count_if(word, [](char byte) { return !is_continuation(byte); }) <= max_characters_;
    for (std::size_t at = 0; known && at < word.size(); at = out.back().range.end) {
      Subword& longest = out.emplace_back(Subword{kNoToken, {}});
      trie_.for_each_match(at == 0 ? Trie::kRoot : continuation_, word, at, [&](Token id, std::size_t end) {
        if (!banned.contains(id)) longest = {id, {at, end}};
      });
      known = longest.id != kNoToken;
    }
    if (known) return;
    out.resize(first);
    out.push_back({unknown_, {0, word.size()}});
  }

 private:
  Trie trie_;
  Trie::Node continuation_;
  Token unknown_;
  int max_characters_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_wordpiece(Vocabulary vocabulary, WordPieceOptions options) {
  return std::make_unique<WordPiece>(std::move(vocabulary), options);
}

}  // namespace simak::text
