#include "text/subword/model.h"

namespace simak::text {
namespace {

class WordLevel final : public SubwordModel {
 public:
  WordLevel(Vocabulary tokens, Token unknown) : SubwordModel(std::move(tokens)), unknown_(unknown) {}

  void encode(std::string_view word, const TokenSet& banned, std::vector<Subword>& out) const override {
    const Token id = vocabulary().find(word);
    out.push_back({id == kNoToken || banned.contains(id) ? unknown_ : id, {0, word.size()}});
  }

 private:
  Token unknown_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_word_level(Vocabulary vocabulary, Token unknown) {
  return std::make_unique<WordLevel>(std::move(vocabulary), unknown);
}

}  // namespace simak::text
